// What set-up and verification read once from plain CSR: a thread for a row, and then its group for each
// row of more than GROUP entries.

#define DIAGONAL_ENTRY 0
#define INVERSE_LARGEST 1
#define MAGNITUDE_PRODUCT 2
#define DETACHMENT 3
#define STRONG 1e-4

// One thread reads the row, however long: its parts do not join into a single number.
FUNCTION double detachment(u64 row, u64 begin, u64 end, GLOBAL const u32 *columns, GLOBAL const scalar *values) {
    double diagonal = -1.0, before = 0.0, after = 0.0;
    for (u64 k = begin; k < end; k++) {
        double size = modulus(values[k]);
        if (columns[k] == row) diagonal = size;
        else if (diagonal < 0.0) before = fmax(before, size);
        else after = fmax(after, size);
    }
    double others = fmax(before, after);
    if (diagonal < 0.0 || others == 0.0) return 3.0;
    double strong = STRONG * fmax(others, diagonal);
    return (before < strong ? 1.0 : 0.0) + (after < strong ? 1.0 : 0.0);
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

// See `RowSummary` and `magnitude_product` in backend/entries.rs.
KERNEL summarise_rows(u64 rows, IN(u64) starts, IN(u32) columns, IN(scalar) values, u64 what, IN(scalar) x, u64 owned,
                      IN(scalar) ghosts, OUT(scalar) out) {
    SHARED u32 long_count, long_rows[GROUP];
    SHARED double room[LANE_ROOM], warp_sizes[GROUP / LANES];
    if (THREAD == 0) long_count = 0;
    BARRIER();
    if (ITEM < rows) {
        u64 row = ITEM, begin = starts[row], end = starts[row + 1];
        if (what == DETACHMENT) out[row] = from_parts(detachment(row, begin, end, columns, values), 0.0);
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
