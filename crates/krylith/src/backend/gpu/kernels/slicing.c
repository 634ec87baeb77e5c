// Builds the product's storage format from CSR. A thread takes a row, and so LANES threads a slice.

#define NO_COLUMN 0xffffffffu

FUNCTION u32 first_lane(u32 lanes) { return COUNT_ONES(~lanes & (lanes - 1)); }

// Steps through a slice by diagonals, keeping the order within each row, and gives up beyond `most` steps.
FUNCTION u32 walk_diagonals(GLOBAL const u32 *columns, u32 len, u32 most, GLOBAL slice_step *steps, LOCAL u32 *room) {
    u32 taken = 0, value = 0, count = 0;
    while (goes_on(taken < len && count <= most, room)) {
        bool is_open = taken < len && count <= most;
        u32 diagonal = is_open ? columns[taken] + (LANES - 1 - LANE) : NO_COLUMN;
        u32 least = least_of_lanes(diagonal, room);
        u32 lanes = lanes_where(is_open && diagonal == least, room);
        slice_step next = {lanes, least - (LANES - 1), (int)value, (int)value};
        if (steps && lanes != 0 && LANE == 0) steps[count] = next;
        taken += lanes >> LANE & 1;
        value += COUNT_ONES(lanes);
        count += lanes != 0;
    }
    return count;
}

// Step k takes entry k of each row. Returns the number of 16-bit indices.
FUNCTION u32 walk_positions(GLOBAL const u32 *columns, u32 len, GLOBAL slice_step *steps, GLOBAL u16 *indices,
                            LOCAL u32 *room) {
    u32 value = 0, used = 0, earlier_lanes = 0, earlier_column = 0, index = 0;
    for (u32 k = 0; goes_on(k < len, room); k++) {
        u32 column = k < len ? columns[k] : 0;
        u32 lanes = lanes_where(k < len, room);
        u32 adjacent = lanes_where(k < len && column == earlier_column + 1, room);
        u32 least = least_of_lanes(k < len ? column : NO_COLUMN, room);
        u32 is_wide = lanes_where(k < len && column - least > 0xffff, room) != 0;
        u32 count = COUNT_ONES(lanes);
        // Within a dense block, the earlier step's indices serve with the next base.
        if (adjacent != lanes || lanes != earlier_lanes) {
            u32 at = used + rank_in(lanes, LANE);
            if (steps && k < len) indices[at] = (u16)(column - least);
            if (steps && k < len && is_wide) indices[at + count] = (u16)((column - least) >> 16);
            index = used * 2 + is_wide;
            used += count << is_wide;
        }
        slice_step next = {lanes, least, (int)value, (int)index};
        if (steps && lanes != 0 && LANE == 0) steps[k] = next;
        value += count;
        earlier_lanes = lanes;
        earlier_column = column;
    }
    return used;
}

// A thread adds up a row's pieces, so they grow until there are no more of them than a lane has entries in one.
// Only the row's length counts, which keeps its sum the same in any partition.
FUNCTION u64 piece_len(u64 row_len) {
    u64 len = SHORTEST_PIECE;
    while (len * (len / LANES) < row_len) len *= 2;
    return len;
}

// The pieces of those rows from `starts` on that have a bit in `lanes`.
FUNCTION u64 count_pieces(GLOBAL const u64 *starts, u32 lanes) {
    u64 count = 0;
    for (; lanes != 0; lanes &= lanes - 1) {
        u64 len = starts[first_lane(lanes) + 1] - starts[first_lane(lanes)];
        count += (len - 1) / piece_len(len) + 1;
    }
    return count;
}

// Without `steps` it writes each slice's three counts; with them, the counts have been scanned and the steps are
// empty. `skipped` has a bit for each row that counts as empty.
KERNEL plan_slices(u64 rows, IN(u64) starts, IN(u32) columns, IN(u32) skipped, OUT(u64) step_starts,
                   OUT(u64) index_starts, OUT(u64) piece_starts, OUT(slice_step) steps, OUT(u16) indices,
                   OUT(row_piece) pieces) {
    SHARED u32 room[VOTE_ROOM];
    u64 row = ITEM, slice = LESSER(row, rows - 1) / LANES, begin = 0, whole = 0;
    if (row < rows && !(skipped && skipped[slice] >> LANE & 1)) begin = starts[row], whole = starts[row + 1] - begin;
    u32 len = whole > LONG_ROW ? 0 : (u32)whole;
    u32 long_lanes = lanes_where(whole > LONG_ROW, room);
    if (steps && whole > LONG_ROW) {
        u64 to = piece_starts[slice] + count_pieces(starts + slice * LANES, long_lanes & ((1u << LANE) - 1));
        for (u64 k = 0, stride = piece_len(whole); k < whole; k += stride) {
            row_piece piece = {begin + k, (u32)row, (u32)LESSER(whole - k, stride)};
            pieces[to++] = piece;
        }
    }
    u32 longest = greatest_of_lanes(len, room), most = longest + longest / 2;
    GLOBAL slice_step *mine = steps ? steps + step_starts[slice] : steps;
    bool is_indexed = steps && has_indices(index_starts, slice);
    u32 step_count = walk_diagonals(columns + begin, is_indexed ? 0 : len, most, mine, room);
    if (step_count > most) is_indexed = true, step_count = longest;
    GLOBAL u16 *my_indices = steps ? indices + index_starts[slice] : indices;
    u32 index_count = walk_positions(columns + begin, is_indexed ? len : 0, mine, my_indices, room);
    if (steps || LANE != 0 || row >= rows) return;
    step_starts[slice] = (step_count + BATCH - 1) / BATCH * BATCH;
    index_starts[slice] = index_count;
    piece_starts[slice] = count_pieces(starts + row, long_lanes);
}

// Moves a row's values, of `words` 32-bit words each, to their steps. A slice starts where it does in CSR.
KERNEL fill_slices(u64 rows, u64 words, IN(u64) starts, IN(u64) step_starts, IN(slice_step) steps, IN(u32) values,
                   OUT(u32) sliced) {
    u64 row = ITEM, slice = row / LANES;
    if (row >= rows) return;
    u64 from = starts[row] * words;
    for (u64 k = step_starts[slice]; k < step_starts[slice + 1]; k++) {
        if (!(steps[k].lanes >> LANE & 1)) continue;
        u64 to = (starts[slice * LANES] + steps[k].value + rank_in(steps[k].lanes, LANE)) * words;
        for (u64 word = 0; word < words; word++) sliced[to + word] = values[from++];
    }
}

#define NOWHERE (~(u64)0)

// Where a slice without indices stores entry (`row`, `column`), if it has `count` values from there on.
FUNCTION u64 find_stored(GLOBAL const u64 *starts, GLOBAL const u64 *step_starts, GLOBAL const slice_step *steps,
                         u32 row, u32 column, u32 count) {
    u32 lane = row % LANES;
    for (u64 k = step_starts[row / LANES]; k < step_starts[row / LANES + 1]; k++) {
        slice_step next = steps[k];
        bool holds = (next.lanes >> lane & 1) && next.base + lane == column && COUNT_ONES(next.lanes >> lane) >= count;
        if (holds) return starts[row - lane] + next.value + rank_in(next.lanes, lane);
    }
    return NOWHERE;
}

// Copies the steps, and points those below the diagonal at their mirror images if these have the same bits. `saved`
// counts the values that need not be read any more.
KERNEL mirror_steps(u64 rows, u64 words, IN(u64) starts, IN(u64) step_starts, IN(slice_step) steps,
                    IN(u64) index_starts, IN(u32) sliced, OUT(slice_step) mirrored, GLOBAL u64 *saved) {
    SHARED u32 room[VOTE_ROOM];
    u64 slice = ITEM / LANES, top = slice * LANES, k = 0, end = 0, total = 0;
    if (top < rows) k = step_starts[slice], end = step_starts[slice + 1];
    if (top < rows && has_indices(index_starts, slice)) {
        for (k += LANE; k < end; k += LANES) mirrored[k] = steps[k];
    }
    for (; goes_on(k < end, room); k++) {
        slice_step own = {0, 0, 0, 0};
        if (k < end) own = steps[k];
        slice_step image = own;
        u32 first_lanes = 0xffffffffu >> own.base % LANES;
        bool same = true;
        for (int part = 0; part < 2; part++) {
            u32 lanes = own.lanes & (part == 0 ? first_lanes : ~first_lanes);
            if (lanes == 0) continue;
            u32 lane = first_lane(lanes), row = (u32)top + lane, column = own.base + lane;
            u64 rank = rank_in(own.lanes, lane), here = starts[top] + own.value + rank;
            bool is_below = column < row && !has_indices(index_starts, column / LANES);
            u64 there = is_below ? find_stored(starts, step_starts, steps, column, row, COUNT_ONES(lanes)) : NOWHERE;
            same = same && there != NOWHERE && starts[top] < there + (1 << 30);
            u64 mine = rank_in(lanes, LANE);
            for (u64 word = 0; same && (lanes >> LANE & 1) && word < words; word++)
                same = sliced[(here + mine) * words + word] == sliced[(there + mine) * words + word];
            int offset = (int)(i64)(there - rank - starts[top]);
            if (part == 0) image.value = offset;
            else image.other = offset;
        }
        if (lanes_where(!same, room) == 0) own = image, total += COUNT_ONES(own.lanes);
        if (k < end && LANE == 0) mirrored[k] = own;
    }
    if (total > 0 && LANE == 0) ATOMIC_ADD_LONG(saved, total);
}
