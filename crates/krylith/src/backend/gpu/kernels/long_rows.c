// LANES threads sum a piece of a long row: each every LANES-th entry, and then through a fixed tree. The
// next LANES threads take the next column.
KERNEL multiply_pieces(u64 count, u64 columns, IN(row_piece) pieces, IN(u32) indices, IN(scalar) values,
                       IN(scalar) x, OUT(scalar) piece_sums) {
    SHARED double room[LANE_ROOM];
    u64 at = ITEM / LANES, number = row_of(at, columns), column = at - number * columns;
    scalar sum = ZERO;
    if (number < count) {
        row_piece piece = pieces[number];
        for (u32 k = LANE; k < piece.len; k += LANES)
            sum = plus(sum, times(values[piece.first + k], x[indices[piece.first + k] * columns + column]));
    }
    double sum_re = join_lanes(re(sum), false, room), sum_im = 0.0;
#if COMPLEX
    sum_im = join_lanes(im(sum), false, room);
#endif
    if (number < count && LANE == 0) piece_sums[at] = from_parts(sum_re, sum_im);
}
