// The near-null vectors of a level: finding one, and making several orthonormal on each aggregate.

// Ones, or if there is a `factor` what they are once the diagonal times it is one.
KERNEL start_relaxing(u64 rows, double factor, IN(scalar) inverses, OUT(scalar) x) {
    if (ITEM < rows) x[ITEM] = from_parts(factor > 0.0 ? sqrt(modulus(inverses[ITEM]) / factor) : 1.0, 0.0);
}

KERNEL relax_candidate(SQUARE, IN(scalar) inverses, double damping, IN(scalar) x, OUT(scalar) next) {
    if (ITEM >= nodes) return;
    scalar sum = ZERO;
    for (u64 k = starts[ITEM]; k < starts[ITEM + 1]; k++) sum = plus(sum, times(values[k], x[columns[k]]));
    next[ITEM] = minus(x[ITEM], scaled(times(inverses[ITEM], sum), damping));
}

KERNEL start_phases(u64 rows, IN(u32) ordinals, OUT(scalar) phases) {
    if (ITEM < rows) phases[ITEM] = from_parts(ordinals[ITEM] > 0 ? 1.0 : 0.0, 0.0);
}

KERNEL spread_phases(SQUARE, IN(scalar) inverses, IN(u32) aggregates, u64 is_last, IN(scalar) phases,
                     OUT(scalar) next) {
    if (ITEM >= nodes) return;
    scalar phase = phases[ITEM];
    if (is_zero(phase)) {
        scalar pull = ZERO;
        for (u64 k = starts[ITEM]; k < starts[ITEM + 1]; k++)
            if (aggregates[columns[k]] == aggregates[ITEM]) pull = minus(pull, times(values[k], phases[columns[k]]));
        pull = times(inverses[ITEM], pull);
        double size = modulus(pull);
        if (size >= LEAST_NORMAL && size < INFINITE) phase = scaled(pull, 1.0 / size);
        else if (is_last) phase = ONE;
    }
    next[ITEM] = phase;
}

// A thread sums one entry of an aggregate's Gram matrix. `members` lists the owned nodes by their `sorted` aggregates.
KERNEL sum_grams(u64 aggregates, u64 nodes, u64 size, u64 count, IN(u32) sorted, IN(u64) members,
                 IN(scalar) candidates, OUT(scalar) grams) {
    u64 aggregate = ITEM / (count * count), i = ITEM / count % count, j = ITEM % count;
    if (aggregate >= aggregates) return;
    scalar sum = ZERO;
    for (u64 k = first_from(sorted, 0, nodes, aggregate); k < nodes && sorted[k] == aggregate; k++)
        for (u64 row = members[k] * size; row < (members[k] + 1) * size; row++)
            sum = plus(sum, times(conjugate(candidates[row * count + i]), candidates[row * count + j]));
    grams[ITEM] = sum;
}

FUNCTION scalar rest_of_gram(u64 n, u64 k, u64 c, GLOBAL const scalar *gram, GLOBAL const scalar *triangle) {
    scalar rest = gram[k * n + c];
    for (u64 r = 0; r < k; r++) rest = minus(rest, times(conjugate(triangle[r * n + k]), triangle[r * n + c]));
    return rest;
}

// `orthonormaliser` of cpu/coarsening/dense.rs, into zeros.
KERNEL factor_grams(u64 aggregates, u64 n, double dependent, IN(scalar) grams, OUT(scalar) triangles,
                    OUT(scalar) inverses) {
    if (ITEM >= aggregates) return;
    GLOBAL const scalar *gram = grams + ITEM * n * n;
    GLOBAL scalar *triangle = triangles + ITEM * n * n;
    GLOBAL scalar *inverse = inverses + ITEM * n * n;
    for (u64 k = 0; k < n; k++) {
        double pivot = re(rest_of_gram(n, k, k, gram, triangle));
        if (!(pivot > dependent * re(gram[k * n + k]))) continue;
        double scale = 1.0 / sqrt(pivot);
        for (u64 c = k; c < n; c++) triangle[k * n + c] = scaled(rest_of_gram(n, k, c, gram, triangle), scale);
        inverse[k * n + k] = from_parts(scale, 0.0);
        for (u64 r = 0; r < k; r++) {
            scalar sum = ZERO;
            for (u64 c = r; c < k; c++) sum = plus(sum, times(inverse[r * n + c], triangle[c * n + k]));
            inverse[r * n + k] = scaled(sum, -scale);
        }
    }
}

