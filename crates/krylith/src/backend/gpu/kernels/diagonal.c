// The diagonal blocks of a level, inverted, and what is made from them; see `Diagonal` in backend/coarsening.rs.

#define SQUARE u64 nodes, u64 n, IN(u64) starts, IN(u32) columns, IN(scalar) values
#define LEAST_NORMAL TWO_TO(-1022)

// The figures: the fields of `Balance`, and then maxima. The first singular node counts from the end.
enum { BALANCED_ROWS, SURPLUS, DEFICIT, MISALIGNMENT, NEGATED_LEAST, LARGEST, FIRST_SINGULAR, SUMMARISED };

FUNCTION void start_summary(double *found) {
    for (int k = 0; k < SUMMARISED; k++) found[k] = k == NEGATED_LEAST ? -INFINITE : 0.0;
}

FUNCTION void note_size(double *found, double size) {
    found[NEGATED_LEAST] = fmax(found[NEGATED_LEAST], -size);
    found[LARGEST] = fmax(found[LARGEST], size);
}

KERNEL invert_scalar_diagonal(FIGURES, SQUARE, u64 is_finest, double noise, OUT(double) magnitudes,
                              OUT(scalar) inverses, OUT(float) row_sums) {
    double found[SUMMARISED];
    start_summary(found);
    EACH(node, nodes) {
        scalar entry = ZERO, sum = ZERO, inverse = ZERO;
        double moduli = 0.0;
        for (u64 k = starts[node]; k < starts[node + 1]; k++) {
            if (columns[k] == node) entry = values[k];
            sum = plus(sum, values[k]);
            moduli += modulus(values[k]);
        }
        if (is_finest) magnitudes[node] = modulus(entry);
        if (modulus(entry) > fmax(noise * magnitudes[node], LEAST_NORMAL)) {
            inverse = over(ONE, entry);
            sum = times(sum, inverse);
            found[BALANCED_ROWS] += 1.0;
            found[SURPLUS] += fmin(fmax(re(sum), 0.0), 1.0);
            found[DEFICIT] += fmin(fmax(-re(sum), 0.0), 1.0);
            found[MISALIGNMENT] += fmin(modulus(sum), 1.0) - fmin(fabs(2.0 - moduli * modulus(inverse)), 1.0);
            note_size(found, modulus(entry));
        } else if (moduli != 0.0) {
            found[FIRST_SINGULAR] = fmax(found[FIRST_SINGULAR], (double)(nodes - node));
        }
        inverses[node] = inverse;
        row_sums[node] = (float)(moduli * modulus(inverse));
    }
    REPORT(found, SUMMARISED);
}

FUNCTION void rescale(u64 n, GLOBAL scalar *a, GLOBAL const double *scales) {
    for (u64 at = 0; at < n * n; at++) a[at] = scaled(scaled(a[at], scales[at / n]), scales[at % n]);
}

FUNCTION void exchange_items(GLOBAL scalar *a, u64 one, u64 other) {
    scalar kept = a[one];
    a[one] = a[other], a[other] = kept;
}

// `Elimination` of cpu/coarsening/dense.rs. Returns the number of skipped columns, which `pivots` marks with NONE.
FUNCTION u64 eliminate(u64 n, GLOBAL scalar *a, GLOBAL const double *scales, GLOBAL u32 *pivots, double noise) {
    u64 skipped = 0;
    rescale(n, a, scales);
    for (u64 k = 0; k < n; k++) {
        u64 row = k;
        for (u64 other = 0; other < n; other++) {
            bool is_open = other > k || (other < k && pivots[other] == NONE);
            if (is_open && squared(a[other * n + k]) > squared(a[row * n + k])) row = other;
        }
        if (squared(a[k * n + k]) >= 1e-4 * squared(a[row * n + k])) row = k;
        double growth = 1.0;
        for (u64 j = 0; j < k; j++)
            if (pivots[j] != NONE) growth += sqrt(squared(a[j * n + k]) * squared(a[row * n + j]));
        double pivot = sqrt(squared(a[row * n + k])) / growth, diagonal = sqrt(squared(a[k * n + k])) / growth;
        if (pivot <= noise || (diagonal <= noise && pivot <= 100.0 * noise)) {
            pivots[k] = NONE;
            skipped++;
            continue;
        }
        pivots[k] = (u32)row;
        for (u64 j = 0; j < n && row != k; j++) exchange_items(a, k * n + j, row * n + j);
        scalar reciprocal = over(ONE, a[k * n + k]);
        for (u64 j = 0; j < n; j++) a[k * n + j] = j == k ? reciprocal : times(a[k * n + j], reciprocal);
        for (u64 other = 0; other < n; other++) {
            scalar factor = a[other * n + k];
            for (u64 j = 0; j < n && other != k; j++)
                a[other * n + j] = minus(j == k ? ZERO : a[other * n + j], times(factor, a[k * n + j]));
        }
    }
    for (u64 at = 0; at < n * n && skipped > 0; at++)
        if (pivots[at / n] == NONE || pivots[at % n] == NONE) a[at] = ZERO;
    for (u64 k = n; k-- > 0;)
        for (u64 row = 0; row < n && pivots[k] != NONE; row++) exchange_items(a, row * n + k, row * n + pivots[k]);
    rescale(n, a, scales);
    return skipped;
}

// `scales` and `pivots` are room for an item a row.
KERNEL invert_block_diagonal(FIGURES, SQUARE, u64 is_finest, double noise, OUT(double) magnitudes, OUT(scalar) inverses,
                             OUT(double) scales, OUT(u32) pivots) {
    double found[SUMMARISED];
    start_summary(found);
    EACH(node, nodes) {
        u64 begin = starts[node], end = starts[node + 1], own = begin;
        while (own < end && columns[own] != node) own++;
        GLOBAL scalar *block = inverses + node * n * n;
        for (u64 r = 0; r < n; r++) {
            double largest = 0.0;
            for (u64 c = 0; c < n; c++) {
                block[r * n + c] = own < end ? values[line_at(starts, node, own, r, n, n) + c] : ZERO;
                largest = fmax(largest, modulus(block[r * n + c]));
            }
            double size = is_zero(block[r * n + r]) ? largest : modulus(block[r * n + r]);
            if (is_finest) magnitudes[node * n + r] = size;
            double terms = fmax(size, magnitudes[node * n + r]);
            if (size > noise * terms) note_size(found, size);
            scales[node * n + r] = terms > 0.0 ? 1.0 / sqrt(terms) : 0.0;
        }
        u64 skipped = eliminate(n, block, scales + node * n, pivots + node * n, noise), empty = 0;
        for (u64 r = 0; r < n && skipped > 0; r++) {
            u64 at = line_at(starts, node, begin, r, n, n), last = at + (end - begin) * n;
            while (at < last && is_zero(values[at])) at++;
            empty += at == last;
        }
        if (skipped > empty) found[FIRST_SINGULAR] = fmax(found[FIRST_SINGULAR], (double)(nodes - node));
    }
    REPORT(found, SUMMARISED);
}

KERNEL weigh_inverses(u64 len, IN(scalar) inverses, IN(float) row_sums, double weight, u64 conjugates,
                      OUT(scalar) out) {
    if (ITEM >= len) return;
    scalar value = scaled(inverses[ITEM], weight / (row_sums ? fmax((double)row_sums[ITEM] / 2.0, 1.0) : 1.0));
    out[ITEM] = conjugates ? conjugate(value) : value;
}

KERNEL draw_start(u64 rows, u64 n, u64 first, double factor, IN(scalar) inverses, OUT(scalar) out) {
    if (ITEM >= rows) return;
    double inverse = modulus(inverses[ITEM * n + ITEM % n]);
    double random = (double)(hash(1, 2 * (first + ITEM)) >> 11) * TWO_TO(-53) - 0.5;
    out[ITEM] = from_parts(inverse == 0.0 ? 0.0 : random * sqrt(factor / inverse), 0.0);
}

KERNEL find_unit_scales(u64 rows, u64 n, IN(scalar) inverses, OUT(double) scales) {
    if (ITEM >= rows) return;
    double own = modulus(inverses[ITEM * n + ITEM % n]), largest = 0.0;
    for (u64 c = 0; c < n; c++) largest = fmax(largest, modulus(inverses[ITEM * n + c]));
    scales[ITEM] = sqrt(own > 0.0 ? own : largest);
}

