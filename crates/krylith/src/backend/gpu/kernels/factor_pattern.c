// The pattern of incomplete factors; see factor_pattern.rs.

// The least column from `from` on in the `size` rows from `top`, or `end`. Each row's cursor moves up to it.
FUNCTION u64 next_column(u64 top, u64 size, u64 from, u64 end, GLOBAL const u64 *starts, GLOBAL const u32 *columns,
                         GLOBAL u64 *cursors) {
    u64 least = end;
    for (u64 row = top; row < top + size; row++) {
        u64 k = cursors[row];
        while (k < starts[row + 1] && columns[k] < from) k++;
        if (k < starts[row + 1]) least = LESSER(least, columns[k]);
        cursors[row] = k;
    }
    return least;
}

// A thread merges the rows of a node into dense blocks, without the diagonal one. Without `columns` it counts into
// `starts`. With them, those have been scanned.
KERNEL list_blocks(u64 nodes, u64 size, u64 lower_only, IN(u64) given_starts, IN(u32) given_columns, OUT(u64) cursors,
                   OUT(u64) starts, OUT(u32) columns, OUT(u32) lower_lens) {
    if (ITEM >= nodes) return;
    u64 top = ITEM * size;
    u64 end = lower_only ? top : nodes * size;
    for (u64 row = top; row < top + size; row++) cursors[row] = given_starts[row];
    u64 len = 0;
    u32 lower_len = 0;
    for (u64 left = 0;; left += size) {
        left = next_column(top, size, left, end, given_starts, given_columns, cursors);
        if (left == end) break;
        left -= (u32)left % (u32)size;
        if (left == top) continue;
        if (columns)
            for (u64 row = top; row < top + size; row++)
                for (u64 j = 0; j < size; j++) columns[starts[row] + len + j] = (u32)(left + j);
        len += size;
        lower_len += left < top;
    }
    lower_lens[ITEM] = lower_len;
    if (!columns)
        for (u64 row = top; row < top + size; row++) starts[row] = len;
}

// Each row of a lower triangle, followed by that of an upper one.
KERNEL join_triangles(u64 rows, IN(u64) lower_starts, IN(u32) lower_columns, IN(u64) upper_starts,
                      IN(u32) upper_columns, OUT(u64) starts, OUT(u32) columns) {
    u64 row = ITEM;
    if (row > rows) return;
    u64 to = lower_starts[row] + upper_starts[row];
    starts[row] = to;
    if (row == rows) return;
    for (u64 k = lower_starts[row]; k < lower_starts[row + 1]; k++) columns[to++] = lower_columns[k];
    for (u64 k = upper_starts[row]; k < upper_starts[row + 1]; k++) columns[to++] = upper_columns[k];
}
