// Makes patterns from patterns: regular ones, renumbered, joined and selected rows, and blocks spelled out.

// Row i has the `each` columns from i × `each` on.
KERNEL runs_pattern(u64 rows, u64 each, OUT(u64) starts, OUT(u32) columns) {
    if (ITEM <= rows) starts[ITEM] = ITEM * each;
    if (ITEM < rows * each) columns[ITEM] = (u32)ITEM;
}

// Row i has column i, and then `first` + j for each j whose target it is. The `count` targets rise; absent ones are
// 0, 1, 2 and so on.
KERNEL terms_pattern(u64 rows, u64 count, u64 first, IN(u32) targets, OUT(u64) starts, OUT(u32) columns) {
    u64 row = ITEM;
    if (row > rows) return;
    u64 below = targets ? first_from(targets, 0, count, row) : LESSER(row, count);
    starts[row] = row + below;
    if (row == rows) return;
    columns[row + below] = (u32)row;
    for (u64 j = below; j < count && (targets ? targets[j] : j) == row; j++) columns[row + j + 1] = (u32)(first + j);
}

// See `Renumbering` in backend/renumbering.rs. Absent `others` are all dropped.
KERNEL renumber_columns(u64 entries, u64 first, u64 count, u64 to, IN(u32) others, IN(u32) from, OUT(u32) columns) {
    if (ITEM >= entries) return;
    u64 column = from[ITEM];
    if (column - first < count) columns[ITEM] = (u32)(column - first + to);
    else columns[ITEM] = others ? others[column < first ? column : column - count] : DROPPED;
}

// Marks the columns from `first` on that the first rows have.
KERNEL mark_columns(u64 rows, u64 first, IN(u64) starts, IN(u32) columns, GLOBAL u32 *marks) {
    if (ITEM < starts[rows] && columns[ITEM] >= first) post(marks + (columns[ITEM] - first), 1u);
}

KERNEL join_words(u64 len, u64 more, IN(u32) first, IN(u32) second, OUT(u32) out) {
    if (ITEM < len + more) out[ITEM] = ITEM < len ? first[ITEM] : second[ITEM - len];
}

KERNEL join_starts(u64 rows, u64 more, IN(u64) first, IN(u64) second, OUT(u64) out) {
    if (ITEM <= rows + more) out[ITEM] = ITEM <= rows ? first[ITEM] : first[rows] + second[ITEM - rows];
}

// Item indices[k] of `out` becomes item k of `from`; an item has `words` words.
KERNEL put_words(u64 len, u64 words, IN(u32) from, IN(u32) indices, OUT(u32) out) {
    if (ITEM < len * words) out[indices[ITEM / words] * words + ITEM % words] = from[ITEM];
}

// Takes the rows `picks`, or else all, without their dropped columns. Without `kept` it counts into `kept_starts`.
// With it, those have been scanned, and it lists the columns and where each was.
KERNEL select_rows(u64 rows, IN(u32) picks, IN(u64) starts, IN(u32) columns, OUT(u64) kept_starts, OUT(u32) kept,
                   OUT(u64) sources) {
    if (ITEM >= rows) return;
    u64 row = picks ? picks[ITEM] : ITEM, to = kept ? kept_starts[ITEM] : 0;
    for (u64 k = starts[row]; k < starts[row + 1]; k++) {
        if (columns[k] == DROPPED) continue;
        if (kept) kept[to] = columns[k], sources[to] = k;
        to++;
    }
    if (!kept) kept_starts[ITEM] = to;
}

// Sorts each row by counting, for each of its distinct keys, those below. `sorted_origins` gets the entries' `origins`,
// or else their positions. A row of more than `longest` only sets `too_long`.
KERNEL rank_in_rows(u64 entries, u64 rows, u64 longest, IN(u64) starts, IN(u32) keys, IN(u64) origins, OUT(u32) sorted,
                    OUT(u64) sorted_origins, GLOBAL u32 *too_long) {
    if (ITEM >= entries) return;
    u64 row = row_holding(starts, rows, ITEM), begin = starts[row], end = starts[row + 1], to = begin;
    if (end - begin > longest) {
        post(too_long, 1u);
        return;
    }
    u32 key = keys[ITEM];
    for (u64 k = begin; k < end; k++) to += keys[k] < key;
    sorted[to] = key;
    if (sorted_origins) sorted_origins[to] = origins ? origins[ITEM] : ITEM;
}

// Fills each block from block `sources[k]` of another matrix, or from its transpose. A thread moves one item of
// `words` words, and xors `flip` into the last.
KERNEL move_blocks(u64 blocks, u64 rows, u64 height, u64 width, IN(u64) starts, u64 source_rows, IN(u64) source_starts,
                   IN(u64) sources, u64 transposes, u64 words, u64 flip, IN(u32) from, OUT(u32) out) {
    u64 block = ITEM / (height * width), r = ITEM / width % height, c = ITEM % width;
    if (block >= blocks) return;
    u64 source = sources[block], source_row = row_holding(source_starts, source_rows, source);
    u64 to = line_at(starts, row_holding(starts, rows, block), block, r, height, width) + c;
    u64 at = transposes ? line_at(source_starts, source_row, source, c, width, height) + r
                        : line_at(source_starts, source_row, source, r, height, width) + c;
    for (u64 word = 0; word < words; word++)
        out[to * words + word] = from[at * words + word] ^ (word == words - 1 ? (u32)flip : 0);
}

// The pattern of the scalar rows. A thread writes the offset of one, and the columns of one line of a block.
KERNEL spell_out_blocks(u64 blocks, u64 rows, u64 height, u64 width, IN(u64) starts, IN(u32) columns,
                        OUT(u64) scalar_starts, OUT(u32) scalar_columns) {
    u64 number = ITEM / height, r = ITEM % height;
    if (number < rows) scalar_starts[ITEM] = line_at(starts, number, starts[number], r, height, width);
    if (ITEM == rows * height) scalar_starts[ITEM] = blocks * height * width;
    if (number >= blocks) return;
    u64 to = line_at(starts, row_holding(starts, rows, number), number, r, height, width);
    for (u64 c = 0; c < width; c++) scalar_columns[to + c] = (u32)(columns[number] * width + c);
}
