// Point-block Jacobi. The inverses lie block after block, each column by column. Blocks have `size` rows,
// unless `row_starts` and `value_starts` give each its own.

FUNCTION double extent(scalar a) { return fmax(fabs(re(a)), fabs(im(a))); }
FUNCTION scalar scaled(scalar a, double factor) { return from_parts(re(a) * factor, im(a) * factor); }

#define BATCH 4

// The threads that invert a block: one, or a whole group. An entry goes through the same operations in both.
typedef struct {
    u32 member, size;
} team;

#define SHARE(index, count, workers) for (u32 index = workers.member; index < (count); index += workers.size)

FUNCTION void meet(team workers) {
    if (workers.size > 1) GLOBAL_BARRIER();
}

FUNCTION void swap(GLOBAL scalar *one, GLOBAL scalar *other) {
    scalar held = *one;
    *one = *other;
    *other = held;
}

// Scales each line to a largest entry in [1, 2), and notes the factors.
FUNCTION void equilibrate(team workers, GLOBAL scalar *a, u32 n, u32 along, u32 across, GLOBAL double *scales) {
    SHARE(i, n, workers) {
        double largest = 0.0;
        for (u32 j = 0; j < n; j++) largest = fmax(largest, extent(a[i * across + j * along]));
        u64 exponent = largest == 0.0 || largest == INFINITE ? 1023 : TO_BITS(largest) >> 52;
        scales[i] = FROM_BITS((2046 - GREATER(LESSER(exponent, 2045), 1)) << 52);
        for (u32 j = 0; j < n; j++) a[i * across + j * along] = scaled(a[i * across + j * along], scales[i]);
    }
    meet(workers);
}

// Moves the pivot of column k to the diagonal, and says whether it is large enough.
FUNCTION bool choose_pivot(GLOBAL scalar *a, u32 n, u32 k, GLOBAL u32 *pivots) {
    double largest = 0.0;
    u32 pivot = k;
    for (u32 i = k; i < n; i++)
        if (extent(a[i * n + k]) > largest) largest = extent(a[i * n + k]), pivot = i;
    pivots[k] = pivot;
    swap(a + k * n + k, a + pivot * n + k);
    return largest > n * TWO_TO(SINGLE ? -23 : -52);
}

// Subtracts multiples of line k from the others, but leaves their factors in column k. A warp takes a line.
FUNCTION void eliminate(team workers, GLOBAL scalar *a, u32 n, u32 k) {
    u32 width = LESSER(workers.size, LANES);
    team warps = {workers.member / width, workers.size / width};
    SHARE(i, n, warps) {
        if (i == k) continue;
        scalar factor = a[i * n + k];
        for (u32 first = workers.member % width; first < n; first += BATCH * width) {
            // A store would hold up the loads after it.
            scalar reduced[BATCH];
            UNROLL for (u32 turn = 0; turn < BATCH; turn++) {
                u32 j = first + turn * width < n ? first + turn * width : k;
                reduced[turn] = minus(a[i * n + j], times(factor, a[k * n + j]));
            }
            UNROLL for (u32 turn = 0; turn < BATCH; turn++) {
                u32 j = first + turn * width;
                if (j < n && j != k) a[i * n + j] = reduced[turn];
            }
        }
    }
    meet(workers);
}

// Gauss-Jordan elimination with partial pivoting, as `Inverter` in base/dense.rs. If the block is singular, some
// member returns false; none leaves early, because the others would wait for it.
FUNCTION bool invert(team workers, GLOBAL scalar *a, u32 n, GLOBAL double *scales, GLOBAL u32 *pivots) {
    equilibrate(workers, a, n, 1, n, scales);
    equilibrate(workers, a, n, n, 1, scales + n);
    bool regular = true;
    for (u32 k = 0; k < n; k++) {
        if (workers.member == 0) regular &= choose_pivot(a, n, k, pivots);
        meet(workers);
        scalar reciprocal = over(ONE, a[k * n + k]), corner = times(ONE, reciprocal);
        SHARE(j, n, workers) {
            if (j == k) continue;
            swap(a + k * n + j, a + pivots[k] * n + j);
            a[k * n + j] = times(a[k * n + j], reciprocal);
        }
        meet(workers);
        eliminate(workers, a, n, k);
        SHARE(i, n, workers) a[i * n + k] = i == k ? corner : minus(ZERO, times(a[i * n + k], corner));
        meet(workers);
    }
    SHARE(i, n, workers)
        for (u32 k = n; k-- > 0;) swap(a + i * n + k, a + i * n + pivots[k]);
    meet(workers);
    SHARE(k, n * n, workers) {
        regular &= extent(a[k]) * (2 * LESSER(n, 16)) * TWO_TO(SINGLE ? -23 : -52) <= 1.0;
        a[k] = scaled(scaled(a[k], scales[n + k / n]), scales[k % n]);
        regular &= is_finite(a[k]);
    }
    return regular;
}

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
