// ILU(0) and IC(0) as L D U with unit triangles, by the formulas of backend/cpu/triangle.
//
// A team of threads takes a node's row of blocks, and subtracts the rows that it depends on one after another. A launch
// takes one level of the lower triangle, or as a single group a run of levels. So no group ever waits for another.

#define SCALARS 0
#define BLOCKS 1
#define HERMITIAN 2

// As FAULTS in factors.rs. Of a row's faults the least counts: a pivot that is not finite is not called singular, and
// what a singular one leads to is not called an overflow.
#define EARLY_OVERFLOW 0
#define SINGULAR 1
#define LATE_OVERFLOW 2
#define ZERO_DIAGONAL 3
#define LOST_SIGN 4
#define FAULT_BITS 3

#define NOWHERE 0xffffffffu
// The number of a member whose team has no node. It has no share in any work, but comes to every barrier.
#define IDLE 0x80000000u
#define SHARE_BLOCKS(item, count, side, workers) \
    for (u64 item = workers.member; item < (u64)(count) * (side) * (side); item += workers.size)

typedef struct {
    u32 size;
    GLOBAL const u64 *starts;
    GLOBAL const u32 *columns;
    GLOBAL const u32 *lower_lens;
    // On that pattern: the matrix as elimination changes it, and the finished L and U.
    GLOBAL scalar *work;
    GLOBAL scalar *factors;
    // The diagonal blocks, each column by column. They end as the inverse of D.
    GLOBAL scalar *pivots;
    // The complement of the first row that failed, with its fault.
    GLOBAL u64 *fault;
} elimination;

// The rows from `top` on have `len` blocks, of which the first `lower` belong to L.
typedef struct {
    u64 begin;
    u32 top, len, lower;
} block_row;

FUNCTION block_row row_from(elimination e, u32 top) {
    block_row row;
    row.begin = e.starts[top];
    row.top = top;
    row.len = (u32)(e.starts[top + 1] - row.begin) / e.size;
    row.lower = e.lower_lens[top / e.size];
    return row;
}

// Where entry (i, j) of one of a row's blocks lies.
FUNCTION u64 entry_at(elimination e, block_row row, u32 block, u32 i, u32 j) {
    return row.begin + ((u64)i * row.len + block) * e.size + j;
}

FUNCTION u32 first_column(elimination e, block_row row, u32 block) { return e.columns[entry_at(e, row, block, 0, 0)]; }

FUNCTION GLOBAL scalar *pivot_from(elimination e, u32 top) { return e.pivots + (u64)top * e.size; }

// Which of the rising columns `columns[k * stride]`, for k from `low` to before `high`, is `wanted`; or NOWHERE.
FUNCTION u32 search(GLOBAL const u32 *columns, u64 stride, u32 low, u32 high, u32 wanted) {
    while (low < high) {
        u32 middle = low + (high - low) / 2;
        u32 column = columns[middle * stride];
        if (column == wanted) return middle;
        if (column < wanted) low = middle + 1;
        else high = middle;
    }
    return NOWHERE;
}

FUNCTION u32 find_block(elimination e, block_row row, u32 low, u32 high, u32 column) {
    return search(e.columns + row.begin, e.size, low, high, column);
}

// A row times a column, each with the distance of its entries.
FUNCTION scalar inner_product(u32 size, GLOBAL const scalar *a, u64 a_stride, GLOBAL const scalar *b, u64 b_stride) {
    scalar sum = times(a[0], b[0]);
    for (u32 k = 1; k < size; k++) sum = plus(sum, times(a[k * a_stride], b[k * b_stride]));
    return sum;
}

FUNCTION void report(elimination e, block_row row, u32 fault) {
    ATOMIC_MAX_LONG(e.fault, ~((u64)row.top << FAULT_BITS | fault));
}

// Subtracts block `step` times its pivot's row of U from the later blocks. The team goes through the shorter of the two
// rows and searches the other, so a few dense rows do not make the whole quadratic. IC(0) changes only L here.
FUNCTION void subtract_row(elimination e, u32 method, team workers, block_row own, u32 step) {
    block_row theirs = row_from(e, first_column(e, own, step));
    u32 end = method == HERMITIAN ? own.lower : own.len;
    // With the diagonal block, which comes last.
    u32 own_count = end - step;
    u32 their_count = theirs.len - theirs.lower;
    SHARE_BLOCKS(item, LESSER(own_count, their_count), e.size, workers) {
        u32 turn = (u32)(item / e.size / e.size);
        u32 i = (u32)(item / e.size % e.size);
        u32 j = (u32)(item % e.size);
        u32 source = theirs.lower + turn;
        u32 target = step + 1 + turn;
        u32 column;
        if (their_count <= own_count) {
            column = first_column(e, theirs, source);
            target = find_block(e, own, step + 1, end, column);
        } else {
            column = target < end ? first_column(e, own, target) : own.top;
            source = find_block(e, theirs, theirs.lower, theirs.len, column);
        }
        bool is_pivot = column == own.top;
        if (source == NOWHERE || (is_pivot ? method == HERMITIAN : target == NOWHERE)) continue;
        GLOBAL scalar *changed =
            is_pivot ? pivot_from(e, own.top) + (u64)j * e.size + i : e.work + entry_at(e, own, target, i, j);
        GLOBAL const scalar *multipliers = e.work + entry_at(e, own, step, i, 0);
        GLOBAL const scalar *upper = e.factors + entry_at(e, theirs, source, 0, j);
        *changed = minus(*changed, inner_product(e.size, multipliers, 1, upper, (u64)theirs.len * e.size));
    }
}

// Divides each block of L by its pivot. For IC(0) its conjugate is an entry of U.
FUNCTION void finish_lower(elimination e, u32 method, team workers, block_row own) {
    SHARE_BLOCKS(item, own.lower, e.size, workers) {
        u32 block = (u32)(item / e.size / e.size);
        u32 i = (u32)(item / e.size % e.size);
        u32 j = (u32)(item % e.size);
        u32 top = first_column(e, own, block);
        GLOBAL const scalar *inverse = pivot_from(e, top) + (u64)j * e.size;
        scalar value = inner_product(e.size, e.work + entry_at(e, own, block, i, 0), 1, inverse, 1);
        e.factors[entry_at(e, own, block, i, j)] = value;
        if (method == HERMITIAN) {
            block_row theirs = row_from(e, top);
            e.factors[theirs.begin + find_block(e, theirs, theirs.lower, theirs.len, own.top)] = conjugate(value);
        } else if (!is_finite(value)) {
            report(e, own, EARLY_OVERFLOW);
        }
    }
}

// Divides each block of U by the row's own pivot, which has been inverted.
FUNCTION void finish_upper(elimination e, team workers, block_row own) {
    SHARE_BLOCKS(item, own.len - own.lower, e.size, workers) {
        u32 block = own.lower + (u32)(item / e.size / e.size);
        u32 i = (u32)(item / e.size % e.size);
        u32 j = (u32)(item % e.size);
        GLOBAL const scalar *upper = e.work + entry_at(e, own, block, 0, j);
        scalar value = inner_product(e.size, pivot_from(e, own.top) + i, e.size, upper, (u64)own.len * e.size);
        e.factors[entry_at(e, own, block, i, j)] = value;
        if (!is_finite(value)) report(e, own, LATE_OVERFLOW);
    }
}

FUNCTION void invert_scalar_pivot(elimination e, block_row own) {
    scalar pivot = e.pivots[own.top];
    scalar inverse = over(ONE, pivot);
    e.pivots[own.top] = inverse;
    if (!is_finite(pivot)) report(e, own, EARLY_OVERFLOW);
    else if (is_zero(pivot)) report(e, own, SINGULAR);
    else if (!is_finite(inverse)) report(e, own, LATE_OVERFLOW);
}

// The whole group must call it.
FUNCTION void invert_pivot_block(elimination e, team workers, block_row own, GLOBAL double *scales,
                                 GLOBAL u32 *exchanges) {
    GLOBAL scalar *pivot = pivot_from(e, own.top);
    SHARE_BLOCKS(item, 1, e.size, workers)
        if (!is_finite(pivot[item])) report(e, own, EARLY_OVERFLOW);
    GLOBAL_BARRIER();
    if (!invert(workers, pivot, e.size, scales + 2 * (u64)own.top, exchanges + own.top)) report(e, own, SINGULAR);
}

// Whether a value and its reciprocal are both finite in the scalar type.
FUNCTION bool is_invertible(double value) {
    return is_finite(from_parts(value, 0.0)) && is_finite(from_parts(1.0 / value, 0.0));
}

// The pivot must keep the sign of the diagonal entry, which is first multiplied by `boost`.
FUNCTION void invert_hermitian_pivot(elimination e, block_row own, double boost) {
    double diagonal = re(e.pivots[own.top]) * boost;
    double pivot = diagonal;
    for (u64 k = own.begin; k < own.begin + own.lower; k++) pivot -= re(times(e.work[k], conjugate(e.factors[k])));
    e.pivots[own.top] = from_parts(1.0 / pivot, 0.0);
    bool is_sound = pivot / diagonal > 4.0 * TWO_TO(SINGLE ? -23 : -52) && is_invertible(pivot);
    if (diagonal == 0.0) report(e, own, ZERO_DIAGONAL);
    else if (!is_sound) report(e, own, is_invertible(diagonal) ? LOST_SIGN : LATE_OVERFLOW);
}

// A node's rows have one level and one length, so `order` lists them together. `lanes` threads make a team.
FUNCTION void factor_levels(elimination e, u32 method, u64 first_level, u64 end_level, GLOBAL const u32 *level_starts,
                            GLOBAL const u32 *order, u32 lanes, double boost, GLOBAL double *scales,
                            GLOBAL u32 *exchanges, LOCAL u32 *most_steps) {
    for (u64 level = first_level; level < end_level; level++) {
        u64 groups_first = level_starts[level] + GROUP_INDEX * (GROUP / lanes) * e.size;
        u64 place = groups_first + (u64)(THREAD / lanes) * e.size;
        bool has_node = place < level_starts[level + 1];
        // The lower bound tells the compiler that no team of `invert` skips its barriers.
        team workers = {has_node ? THREAD % lanes : IDLE, method == BLOCKS ? GREATER(lanes, 2) : lanes};
        block_row own = row_from(e, order[has_node ? place : groups_first]);
        if (!has_node) own.len = own.lower = 0;
        if (THREAD == 0) *most_steps = 0;
        BARRIER();
        if (workers.member == 0) ATOMIC_MAX(most_steps, own.lower);
        BARRIER();
        u32 steps = *most_steps;
        for (u32 step = 0; step < steps; step++) {
            if (step < own.lower) subtract_row(e, method, workers, own, step);
            GLOBAL_BARRIER();
        }
        finish_lower(e, method, workers, own);
        if (method == BLOCKS) invert_pivot_block(e, workers, own, scales, exchanges);
        if (method == SCALARS && workers.member == 0) invert_scalar_pivot(e, own);
        GLOBAL_BARRIER();
        if (method != HERMITIAN) finish_upper(e, workers, own);
        else if (workers.member == 0) invert_hermitian_pivot(e, own, boost);
        GLOBAL_BARRIER();
    }
}

// Each method is a kernel of its own, so that scalars pay nothing for blocks.
#define FACTOR_KERNEL(name, method)                                                                           \
    KERNEL name(u64 first_level, u64 end_level, IN(u32) level_starts, IN(u32) order, u64 lanes, double boost, \
                u64 size, IN(u64) starts, IN(u32) columns, IN(u32) lower_lens, GLOBAL scalar *work,           \
                GLOBAL scalar *factors, GLOBAL scalar *pivots, GLOBAL u64 *fault, GLOBAL double *scales,      \
                GLOBAL u32 *exchanges) {                                                                      \
        SHARED u32 most_steps;                                                                                \
        u32 side = method == BLOCKS ? (u32)size : 1;                                                          \
        elimination e = {side, starts, columns, lower_lens, work, factors, pivots, fault};                    \
        factor_levels(e, method, first_level, end_level, level_starts, order, (u32)lanes, boost, scales,      \
                      exchanges, &most_steps);                                                                \
    }

FACTOR_KERNEL(factor_scalars, SCALARS)
FACTOR_KERNEL(factor_blocks, BLOCKS)
FACTOR_KERNEL(factor_hermitian, HERMITIAN)

// Spreads a matrix over `work` and `pivots`, which hold zeros. `lanes` threads share a row.
KERNEL load_rows(u64 rows, u64 lanes, u64 size, u64 lower_only, IN(u64) given_starts, IN(u32) given_columns,
                 IN(scalar) given, IN(u64) starts, IN(u32) columns, OUT(scalar) work, OUT(scalar) pivots) {
    u64 row = ITEM / lanes;
    if (row >= rows) return;
    u64 top = row - row % size;
    u64 begin = starts[row];
    u32 len = (u32)(starts[row + 1] - begin);
    for (u64 k = given_starts[row] + ITEM % lanes; k < given_starts[row + 1]; k += lanes) {
        u32 column = given_columns[k];
        if (column - top < size) pivots[column * size + (row - top)] = given[k];
        else if (column < row || !lower_only) work[begin + search(columns + begin, 1, 0, len, column)] = given[k];
    }
}
