// A thread's entries in a batch of steps. Where its row skips a step it names the first value and column, so
// that no load hangs on a condition, and the compiler issues all of them together.
typedef struct {
    bool takes[BATCH];
    int values[BATCH];
    u32 columns[BATCH];
} batch;

FUNCTION batch read_steps(GLOBAL const slice_step *steps, u32 lane, bool is_indexed, GLOBAL const u16 *indices) {
    batch mine;
    UNROLL for (int j = 0; j < BATCH; j++) {
        slice_step next = steps[j];
        bool takes = next.lanes & 1u << lane;
        u32 rank = rank_in(next.lanes, lane), column = next.base + lane;
        int first = (column ^ next.base) & LANES ? next.other : next.value;
        if (is_indexed) {
            u32 low = takes ? (u32)next.other / 2 + rank : 0, is_wide = takes & next.other;
            u32 high = low + is_wide * COUNT_ONES(next.lanes);
            column = next.base + indices[low] + indices[high] * (is_wide << 16), first = next.value;
        }
        mine.takes[j] = takes, mine.values[j] = takes ? first + (int)rank : 0, mine.columns[j] = takes ? column : 0;
    }
    return mine;
}

FUNCTION scalar add_batch(scalar sum, batch mine, GLOBAL const scalar *values, GLOBAL const scalar *x, u64 columns) {
    scalar terms[BATCH];
    UNROLL for (int j = 0; j < BATCH; j++) terms[j] = times(values[mine.values[j]], x[mine.columns[j] * columns]);
    // Adding +0 changes no sum that started from +0.
    UNROLL for (int j = 0; j < BATCH; j++)
        sum = plus(sum, from_parts(mine.takes[j] ? re(terms[j]) : 0.0, mine.takes[j] ? im(terms[j]) : 0.0));
    return sum;
}

// The first of the pieces from `low` to `high` that belongs to this row or a later one.
FUNCTION u64 first_piece(GLOBAL const row_piece *pieces, u64 low, u64 high, u64 row) {
    while (low < high) {
        u64 middle = (low + high) / 2;
        if (pieces[middle].row < row) low = middle + 1;
        else high = middle;
    }
    return low;
}

// Only kernels restrict their pointers: Oclgrind cannot run what that becomes in an inlined function.
#define READ(type) GLOBAL const type *
#define WRITE(type) GLOBAL type *
#define PRODUCT_PARAMETERS(in, out)                                                                                \
    u64 rows, u64 columns, in(u64) starts, in(u64) step_starts, in(slice_step) steps, in(u64) index_starts,        \
        in(u16) indices, in(scalar) values, in(u64) piece_starts, in(row_piece) pieces, in(scalar) piece_sums,     \
        u64 how, in(scalar) x, in(scalar) b, in(scalar) weights, out(scalar) y
#define PRODUCT_ARGUMENTS \
    starts, step_starts, steps, index_starts, indices, values, piece_starts, pieces, piece_sums, how, x, b, weights, y

// A thread sums one column of a row in its stored order, or else the sums of its pieces in theirs.
FUNCTION void multiply_item(PRODUCT_PARAMETERS(READ, WRITE)) {
    if (ITEM >= rows * columns) return;
    u32 row = (u32)row_of(ITEM, columns), slice = row / LANES, lane = row % LANES;
    u32 count = (u32)(step_starts[slice + 1] - step_starts[slice]);
    u64 column = columns == 1 ? 0 : ITEM - row * columns;
    GLOBAL const slice_step *my_steps = steps + step_starts[slice];
    GLOBAL const scalar *my_values = values + starts[slice * LANES];
    scalar sum = ZERO;
    if (has_indices(index_starts, slice)) {
        GLOBAL const u16 *my_indices = indices + index_starts[slice];
        ROLLED for (u32 k = 0; k < count; k += BATCH)
            sum = add_batch(sum, read_steps(my_steps + k, lane, true, my_indices), my_values, x + column, columns);
    } else {
        ROLLED for (u32 k = 0; k < count; k += BATCH)
            sum = add_batch(sum, read_steps(my_steps + k, lane, false, indices), my_values, x + column, columns);
    }
    if (pieces) {
        u64 end = first_piece(pieces, piece_starts[slice], piece_starts[slice + 1], (u64)row + 1);
        for (u64 k = first_piece(pieces, piece_starts[slice], end, row); k < end; k++)
            sum = plus(sum, piece_sums[k * columns + column]);
    }
    finish_item(how, row, ITEM, sum, x, b, weights, y);
}

#define RESIDENT (COMPLEX && !SINGLE ? 3 : 5)

// One column has a kernel of its own, which spends no registers on the others.
KERNEL_AMONG(RESIDENT)
multiply_slices(PRODUCT_PARAMETERS(IN, OUT)) { multiply_item(rows, 1, PRODUCT_ARGUMENTS); }
KERNEL_AMONG(RESIDENT)
multiply_columns(PRODUCT_PARAMETERS(IN, OUT)) { multiply_item(rows, columns, PRODUCT_ARGUMENTS); }
