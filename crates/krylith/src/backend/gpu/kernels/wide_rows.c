// Products of matrices with too few rows to fill a device with a thread for each. LANES threads sum a column of a row:
// each every LANES-th entry, and then through a fixed tree.

FUNCTION scalar join_sums(scalar sum, LOCAL double *room) {
    double sum_re = join_lanes(re(sum), false, room), sum_im = 0.0;
#if COMPLEX
    sum_im = join_lanes(im(sum), false, room);
#endif
    return from_parts(sum_re, sum_im);
}

// From plain CSR. With `first_weights` x is not read: it is taken to be those times b, as after a sweep from zero.
KERNEL multiply_wide_rows(u64 rows, u64 columns, IN(u64) starts, IN(u32) indices, IN(scalar) values,
                          IN(scalar) first_weights, u64 how, IN(scalar) x, IN(scalar) b, IN(scalar) weights,
                          OUT(scalar) y) {
    SHARED double room[LANE_ROOM];
    u64 at = ITEM / LANES, row = row_of(at, columns), column = at - row * columns;
    scalar sum = ZERO;
    if (row < rows) {
        for (u64 k = starts[row] + LANE; k < starts[row + 1]; k += LANES) {
            u64 source = indices[k] * columns + column;
            sum = plus(sum, times(values[k], first_weights ? times(first_weights[indices[k]], b[source]) : x[source]));
        }
    }
    sum = join_sums(sum, room);
    if (row >= rows || LANE != 0) return;
    if (first_weights) y[at] = plus(times(first_weights[row], b[at]), times(weights[row], minus(b[at], sum)));
    else finish_item(how, row, at, sum, x, b, weights, y);
}

// A dense square matrix, by rows. The vectors may be in single precision.
KERNEL multiply_dense(u64 rows, u64 columns, IN(scalar) values, u64 is_single, IN(u32) x, OUT(u32) y) {
    SHARED double room[LANE_ROOM];
    u64 at = ITEM / LANES, row = row_of(at, columns), column = at - row * columns;
    scalar sum = ZERO;
    for (u64 k = LANE; k < rows && row < rows; k += LANES) {
        u64 source = (k * columns + column) << COMPLEX;
        double imaginary = COMPLEX ? load_real(x, is_single, source + 1) : 0.0;
        sum = plus(sum, times(values[row * rows + k], from_parts(load_real(x, is_single, source), imaginary)));
    }
    sum = join_sums(sum, room);
    if (row >= rows || LANE != 0) return;
    store_real(y, is_single, at << COMPLEX, re(sum));
    if (COMPLEX) store_real(y, is_single, 2 * at + 1, im(sum));
}
