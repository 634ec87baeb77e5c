// What set-up and verification read once from plain CSR: a thread for a row, and then its group for each
// row of more than GROUP entries.

#define DIAGONAL_ENTRY 0
#define INVERSE_LARGEST 1
#define MAGNITUDE_PRODUCT 2
#define DETACHMENT 3
#define ISOLATION 4
#define FIXING_INVERSE 5
#define STRONG_DIAGONAL 6
#define LENGTH 7
#define SUM 8
#define STRONG 1e-4

// The summaries from DETACHMENT on. One thread reads the row, however long: its parts do not join into a single number.
FUNCTION scalar read_whole_row(u64 what, u64 row, u64 begin, u64 end, GLOBAL const u32 *columns,
                                      GLOBAL const scalar *values) {
    if (what == LENGTH) return from_parts((double)(end - begin), 0.0);
    scalar entry = ZERO, sum = ZERO;
    double diagonal = -1.0, before = 0.0, after = 0.0;
    for (u64 k = begin; k < end; k++) {
        double size = modulus(values[k]);
        sum = plus(sum, values[k]);
        if (columns[k] == row) diagonal = size, entry = values[k];
        else if (diagonal < 0.0) before = fmax(before, size);
        else after = fmax(after, size);
    }
    if (what == SUM) return sum;
    double others = fmax(before, after), strong = STRONG * fmax(others, diagonal);
    if (what == ISOLATION) return from_parts(others > 0.0 ? 0.0 : diagonal > 0.0 ? 1.0 : 2.0, 0.0);
    if (what == FIXING_INVERSE) return others == 0.0 && diagonal > 0.0 ? over(ONE, entry) : ZERO;
    if (what == STRONG_DIAGONAL) return from_parts(diagonal > strong ? diagonal : 0.0, 0.0);
    if (diagonal < 0.0 || others == 0.0) return from_parts(3.0, 0.0);
    return from_parts((before < strong ? 1.0 : 0.0) + (after < strong ? 1.0 : 0.0), 0.0);
}

// Measures every `stride`-th entry of a row from `first` on. Measures join by their sum in a magnitude product, and
// else by their maximum; that of the diagonal entry is its position plus 1.
FUNCTION double measure(u64 what, u64 row, u64 first, u64 end, u64 stride, GLOBAL const u32 *columns,
                        GLOBAL const scalar *values, GLOBAL const scalar *x, u64 owned, GLOBAL const scalar *ghosts) {
    double size = 0.0;
    for (u64 k = first; k < end; k += stride) {
        u64 column = columns[k];
        if (what == DIAGONAL_ENTRY) {
            if (column == row) size = (double)(k + 1);
        } else if (what == INVERSE_LARGEST) {
            size = fmax(size, modulus(values[k]));
        } else {
            size += modulus(values[k]) * modulus(*(column < owned ? x + column : ghosts + (column - owned)));
        }
    }
    return size;
}

FUNCTION scalar summary(u64 what, double size, GLOBAL const scalar *values) {
    if (what == DIAGONAL_ENTRY) return size == 0.0 ? ZERO : values[(u64)size - 1];
    double limit = FROM_BITS(SINGLE ? 0x47efffffe0000000 : 0x7fefffffffffffff);
    if (what == INVERSE_LARGEST) size = size == 0.0 ? 1.0 : fmin(1.0 / size, limit);
    return from_parts(size, 0.0);
}

// See `RowSummary` and `magnitude_product` in backend/rows.rs.
KERNEL summarise_rows(u64 rows, IN(u64) starts, IN(u32) columns, IN(scalar) values, u64 what, IN(scalar) x, u64 owned,
                      IN(scalar) ghosts, OUT(scalar) out) {
    SHARED u32 long_count, long_rows[GROUP];
    SHARED double room[LANE_ROOM], warp_sizes[GROUP / LANES];
    if (THREAD == 0) long_count = 0;
    BARRIER();
    if (ITEM < rows) {
        u64 row = ITEM, begin = starts[row], end = starts[row + 1];
        if (what >= DETACHMENT) out[row] = read_whole_row(what, row, begin, end, columns, values);
        else if (end - begin > GROUP) long_rows[ATOMIC_ADD(&long_count, 1u)] = (u32)row;
        else out[row] = summary(what, measure(what, row, begin, end, 1, columns, values, x, owned, ghosts), values);
    }
    BARRIER();
    bool peak = what != MAGNITUDE_PRODUCT;
    for (u32 turn = 0; turn < long_count; turn++) {
        u64 row = long_rows[turn], first = starts[row] + THREAD;
        double size = measure(what, row, first, starts[row + 1], GROUP, columns, values, x, owned, ghosts);
        size = join_lanes(size, peak, room);
        if (LANE == 0) warp_sizes[THREAD / LANES] = size;
        BARRIER();
        if (THREAD == 0) out[row] = summary(what, join_all(warp_sizes, GROUP / LANES, peak), values);
        BARRIER();
    }
}

// Adds a product to a sum, and what rounding takes from both to `lost`.
FUNCTION void add_exactly(double *sum, double *lost, double a, double b) {
    double product = a * b, next = *sum + product, added = next - *sum;
    *lost += fma(a, b, -product) + (*sum - (next - added)) + (product - added);
    *sum = next;
}

// See `compensated_residual` in backend/rows.rs.
KERNEL compensate_rows(u64 rows, IN(u64) starts, IN(u32) columns, IN(scalar) values, IN(scalar) b, IN(scalar) x,
                       u64 owned, IN(scalar) ghosts, OUT(scalar) out) {
    if (ITEM >= rows) return;
    double sum_re = b ? re(b[ITEM]) : 0.0, sum_im = b ? im(b[ITEM]) : 0.0, lost_re = 0.0, lost_im = 0.0;
    for (u64 k = starts[ITEM]; k < starts[ITEM + 1]; k++) {
        scalar value = values[k], factor = *(columns[k] < owned ? x + columns[k] : ghosts + (columns[k] - owned));
        add_exactly(&sum_re, &lost_re, -re(value), re(factor));
#if COMPLEX
        add_exactly(&sum_re, &lost_re, im(value), im(factor));
        add_exactly(&sum_im, &lost_im, -re(value), im(factor));
        add_exactly(&sum_im, &lost_im, -im(value), re(factor));
#endif
    }
    out[ITEM] = from_parts(sum_re + lost_re, sum_im + lost_im);
}
