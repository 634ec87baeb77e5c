// Point-block Jacobi. The inverses lie block after block, each column by column. Blocks have `size` rows,
// unless `row_starts` and `value_starts` give each its own.

// Copies the block that starts at row `top`.
FUNCTION void gather(team workers, GLOBAL scalar *a, u32 n, u64 top, GLOBAL const u64 *starts,
                     GLOBAL const u32 *columns, GLOBAL const scalar *values) {
    SHARE(i, n, workers) {
        for (u32 j = 0; j < n; j++) a[j * n + i] = ZERO;
        for (u64 k = starts[top + i]; k < starts[top + i + 1]; k++)
            if (columns[k] - top < n) a[(columns[k] - top) * n + i] = values[k];
    }
    meet(workers);
}

// A thread takes a block, if that has at most `small` rows. `singular` gets the complement of the first singular one.
KERNEL invert_small_blocks(u64 count, u64 small, u64 size, IN(u64) row_starts, IN(u64) value_starts, IN(u64) starts,
                           IN(u32) columns, IN(scalar) values, OUT(double) scales, OUT(u32) pivots,
                           OUT(scalar) inverses, GLOBAL u32 *singular) {
    u64 block = ITEM;
    if (block >= count) return;
    u64 top = row_starts ? row_starts[block] : block * size, n = row_starts ? row_starts[block + 1] - top : size;
    if (n > small) return;
    GLOBAL scalar *a = inverses + (row_starts ? value_starts[block] : top * size);
    team alone = {0, 1};
    gather(alone, a, (u32)n, top, starts, columns, values);
    if (!invert(alone, a, (u32)n, scales + 2 * top, pivots + top)) ATOMIC_MAX(singular, ~(u32)block);
}

// A group takes one of the `listed` blocks, or of all if there is no list.
KERNEL invert_large_blocks(IN(u32) listed, u64 size, IN(u64) row_starts, IN(u64) value_starts, IN(u64) starts,
                           IN(u32) columns, IN(scalar) values, GLOBAL double *scales, GLOBAL u32 *pivots,
                           GLOBAL scalar *inverses, GLOBAL u32 *singular) {
    u64 block = listed ? listed[GROUP_INDEX] : GROUP_INDEX;
    u64 top = row_starts ? row_starts[block] : block * size, n = row_starts ? row_starts[block + 1] - top : size;
    GLOBAL scalar *a = inverses + (row_starts ? value_starts[block] : top * size);
    team group = {THREAD, GROUP};
    gather(group, a, (u32)n, top, starts, columns, values);
    if (!invert(group, a, (u32)n, scales + 2 * top, pivots + top)) ATOMIC_MAX(singular, ~(u32)block);
}

// A thread takes one column of a row of y. A warp's blocks are adjacent, so it uses all of every line that it
// loads, whether it walks them by rows or by columns.
KERNEL apply_blocks(u64 rows, u64 columns, u64 size, IN(u64) row_starts, IN(u64) value_starts, IN(u32) blocks,
                    IN(scalar) inverses, u64 transposed, u64 conjugated, IN(scalar) x, OUT(scalar) y) {
    if (ITEM >= rows * columns) return;
    u32 row = (u32)row_of(ITEM, columns), n = (u32)size, top;
    u64 column = ITEM - row * columns;
    u64 first;
    if (blocks) {
        u32 block = blocks[row];
        top = (u32)row_starts[block], n = (u32)row_starts[block + 1] - top, first = value_starts[block];
    } else {
        top = row - row % n, first = (u64)top * n;
    }
    GLOBAL const scalar *line = inverses + first + (u64)(row - top) * (transposed ? n : 1);
    u64 along = transposed ? 1 : n;
    scalar sum = ZERO;
    for (u32 k = 0; k < n; k += BATCH) {
        scalar entries[BATCH], inputs[BATCH];
        UNROLL for (u32 j = 0; j < BATCH; j++) {
            entries[j] = inputs[j] = ZERO;
            if (k + j < n) entries[j] = line[(k + j) * along], inputs[j] = x[(top + k + j) * columns + column];
        }
        UNROLL for (u32 j = 0; j < BATCH; j++)
            sum = plus(sum, times(conjugated ? conjugate(entries[j]) : entries[j], inputs[j]));
    }
    y[ITEM] = sum;
}
