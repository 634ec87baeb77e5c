// The values of matrices that are made from matrices.

#define STRIP 6

// The `terms` of the left factor's rows that are longer than `longest` are listed by the block that they add to.
#define FACTORS(in, out)                                                                                  \
    u64 blocks, u64 rows, in(u64) starts, in(u32) columns, in(u64) left_starts, in(u32) left_columns,     \
        in(scalar) left, in(u64) right_starts, in(u32) right_columns, in(scalar) right, out(scalar) values, \
        u64 longest, u64 terms, in(u32) term_blocks, in(u64) term_sources
#define FACTOR_ARGUMENTS                                                                                          \
    blocks, rows, starts, columns, left_starts, left_columns, left, right_starts, right_columns, right, values, \
        longest, terms, term_blocks, term_sources
#define READ(type) GLOBAL const type *
#define WRITE(type) GLOBAL type *

// A thread sums up to `strip` entries of one line of a block of the product, in the order of the left factor's row. It
// looks its column up in each row of the right factor, and so shares no sum with another thread. Without values, the
// left factor's blocks are identities.
FUNCTION void multiply_line(u64 height, u64 inner, u64 width, u32 strip, FACTORS(READ, WRITE)) {
    u64 strips = (width + strip - 1) / strip;
    u64 block = ITEM / (height * strips), r = ITEM / strips % height, first = ITEM % strips * strip;
    if (block >= blocks) return;
    u64 row = row_holding(starts, rows, block);
    u32 column = columns[block];
    scalar sums[STRIP];
    UNROLL for (u32 c = 0; c < STRIP; c++) sums[c] = ZERO;
    u64 step = left_starts[row], last = left_starts[row + 1];
    bool is_listed = last - step > longest;
    if (is_listed) step = first_from(term_blocks, 0, terms, block);
    if (is_listed) last = first_from(term_blocks, step, terms, block + 1);
    for (; step < last; step++) {
        u64 k = is_listed ? term_sources[step] : step;
        u64 source = left_columns[k], end = right_starts[source + 1];
        u64 at = first_from(right_columns, right_starts[source], end, column);
        if (at == end || right_columns[at] != column) continue;
        for (u64 j = left ? 0 : r; j < (left ? inner : r + 1); j++) {
            scalar weight = left ? left[line_at(left_starts, row, k, r, height, inner) + j] : ONE;
            u64 line = line_at(right_starts, source, at, j, inner, width) + first;
            UNROLL for (u32 c = 0; c < STRIP; c++)
                if (c < strip && first + c < width) sums[c] = plus(sums[c], times(weight, right[line + c]));
        }
    }
    u64 to = line_at(starts, row, block, r, height, width) + first;
    UNROLL for (u32 c = 0; c < STRIP; c++)
        if (c < strip && first + c < width) values[to + c] = sums[c];
}

KERNEL multiply_entries(FACTORS(IN, OUT)) { multiply_line(1, 1, 1, 1, FACTOR_ARGUMENTS); }
KERNEL multiply_tiles(u64 height, u64 inner, u64 width, FACTORS(IN, OUT)) {
    multiply_line(height, inner, width, STRIP, FACTOR_ARGUMENTS);
}

// Puts each entry of scalar rows in its square block of size `n`.
KERNEL fill_tiles(u64 entries, u64 rows, u64 n, IN(u64) starts, IN(u32) columns, IN(scalar) values, IN(u64) node_starts,
                  IN(u32) node_columns, OUT(scalar) tiles) {
    if (ITEM >= entries) return;
    u64 row = row_holding(starts, rows, ITEM), node = row / n;
    u64 block = first_from(node_columns, node_starts[node], node_starts[node + 1], columns[ITEM] / n);
    tiles[line_at(node_starts, node, block, row % n, n, n) + columns[ITEM] % n] = values[ITEM];
}

// out = a + α b, where an absent `a` is zero.
KERNEL add_entries(u64 len, IN(scalar) a, double alpha_re, double alpha_im, IN(scalar) b, OUT(scalar) out) {
    if (ITEM >= len) return;
    scalar term = times(from_parts(alpha_re, alpha_im), b[ITEM]);
    out[ITEM] = a ? plus(a[ITEM], term) : term;
}

// Absent factors are ones.
KERNEL scale_entries(u64 entries, u64 rows, IN(u64) starts, IN(u32) columns, IN(scalar) values, IN(scalar) left,
                     IN(scalar) right, OUT(scalar) out) {
    if (ITEM >= entries) return;
    scalar value = left ? times(left[row_holding(starts, rows, ITEM)], values[ITEM]) : values[ITEM];
    out[ITEM] = right ? times(value, right[columns[ITEM]]) : value;
}

// Zeroes the marked rows and columns; marks are bytes, and may be absent. The marked rows' diagonal is set.
KERNEL zero_entries(u64 entries, u64 rows, IN(u64) starts, IN(u32) columns, IN(scalar) values,
                    IN(unsigned char) row_marks, IN(unsigned char) column_marks, double diagonal_re, double diagonal_im,
                    OUT(scalar) out) {
    if (ITEM >= entries) return;
    u64 row = row_holding(starts, rows, ITEM), column = columns[ITEM];
    if (row_marks[row] && column == row) out[ITEM] = from_parts(diagonal_re, diagonal_im);
    else out[ITEM] = row_marks[row] || (column_marks && column_marks[column]) ? ZERO : values[ITEM];
}

// Zeroes the entries off the diagonal whose columns have a nonzero mark.
KERNEL clear_columns(u64 entries, u64 rows, IN(u64) starts, IN(u32) columns, IN(scalar) values, IN(scalar) marks,
                     OUT(scalar) out) {
    if (ITEM >= entries) return;
    bool is_cleared = !is_zero(marks[columns[ITEM]]) && columns[ITEM] != row_holding(starts, rows, ITEM);
    out[ITEM] = is_cleared ? ZERO : values[ITEM];
}

KERNEL shift_diagonal(u64 entries, u64 rows, IN(u64) starts, IN(u32) columns, IN(scalar) values, IN(scalar) shifts,
                      OUT(scalar) out) {
    if (ITEM >= entries) return;
    u64 row = row_holding(starts, rows, ITEM);
    out[ITEM] = columns[ITEM] == row ? plus(values[ITEM], shifts[row]) : values[ITEM];
}

// The columns of both matrices rise.
KERNEL multiply_rows(u64 rows, IN(u64) starts, IN(u32) columns, IN(scalar) values, IN(u64) other_starts,
                     IN(u32) other_columns, IN(scalar) other_values, OUT(scalar) out) {
    if (ITEM >= rows) return;
    scalar sum = ZERO;
    u64 at = other_starts[ITEM], end = other_starts[ITEM + 1];
    for (u64 k = starts[ITEM]; k < starts[ITEM + 1]; k++) {
        while (at < end && other_columns[at] < columns[k]) at++;
        if (at < end && other_columns[at] == columns[k]) sum = plus(sum, times(values[k], other_values[at]));
    }
    out[ITEM] = sum;
}

// Numbers that are not negative are in the order of their bits. So the greatest complement is that of the least.
KERNEL find_least_quotients(u64 entries, u64 rows, IN(u64) starts, IN(u32) columns, IN(scalar) values, IN(scalar) tops,
                            GLOBAL u64 *complements) {
    if (ITEM >= entries) return;
    double quotient = re(tops[row_holding(starts, rows, ITEM)]) / modulus(values[ITEM]);
    if (quotient < INFINITE) ATOMIC_MAX_LONG(complements + columns[ITEM], ~TO_BITS(fabs(quotient)));
}

// Drops the columns of the zeros off the diagonal.
KERNEL drop_zeros(u64 entries, u64 rows, IN(u64) starts, IN(u32) columns, IN(scalar) values, OUT(u32) kept) {
    if (ITEM >= entries) return;
    bool is_dropped = is_zero(values[ITEM]) && columns[ITEM] != row_holding(starts, rows, ITEM);
    kept[ITEM] = is_dropped ? DROPPED : columns[ITEM];
}

KERNEL find_not_finite(u64 entries, u64 rows, IN(u64) starts, IN(scalar) values, GLOBAL u32 *verdict) {
    if (ITEM < entries && !is_finite(values[ITEM])) ATOMIC_MAX(verdict, ~row_holding(starts, rows, ITEM));
}
