// The inverse of a small dense block, in place.

FUNCTION double extent(scalar a) { return fmax(fabs(re(a)), fabs(im(a))); }
FUNCTION scalar scaled(scalar a, double factor) { return from_parts(re(a) * factor, im(a) * factor); }

#define BATCH 4

// The threads that invert a block: a power of two of them. An entry goes through the same operations for any number.
// The teams of a group meet together, so unless a team is one thread, their blocks have one size.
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

