// The prolongator, by the rules of cpu/coarsening/prolongator. A thread has no room for a table of all aggregates, so
// it tells apart only the first LISTED that a node is strongly coupled to. The others count as dropped.

#define LISTED 32
#define WEIGHT_NOISE 4e-6f
#define LEAST_FLOAT ((float)TWO_TO(-126))

// `owned` and `below` are the fields of the aggregates' `GlobalOrder`.
FUNCTION u32 position_of(u32 number, u64 owned, u64 below) {
    if (number < owned) return number + (u32)below;
    return number - owned < below ? number - (u32)owned : number;
}

// Chooses the aggregates that each node takes values from. Without `kept` it counts into `kept_starts`. With it, those
// have been scanned. It then lists them in global order, and writes either the values of a scalar problem, or each
// aggregate's share of what was dropped.
KERNEL choose_aggregates(u64 nodes, IN(u64) starts, IN(u32) columns, IN(float) weights, IN(float) thresholds,
                         IN(u32) aggregates, u64 owned, u64 below, double damping, u64 most, double least_share,
                         double filter, IN(scalar) candidate, OUT(u64) kept_starts, OUT(u32) kept, OUT(scalar) values,
                         OUT(double) kept_shares) {
    u64 node = ITEM;
    if (node >= nodes || aggregates[node] == NONE) return;
    u32 listed[LISTED], len = 1;
    float shares[LISTED], threshold = thresholds[node] * (float)filter, all = 0.0f, strong = 0.0f, fixed = 0.0f;
    listed[0] = aggregates[node], shares[0] = 0.0f;
    for (u64 k = starts[node]; k < starts[node + 1]; k++) {
        u32 aggregate = aggregates[columns[k]], place = 0;
        all += weights[k];
        if (aggregate == NONE) fixed += weights[k];
        if (aggregate == NONE || !(weights[k] >= threshold)) continue;
        strong += weights[k];
        while (place < len && listed[place] != aggregate) place++;
        if (place == len && len < LISTED) listed[len] = aggregate, shares[len++] = 0.0f;
        if (place < len) shares[place] += weights[k];
    }

    // The greatest shares move to the front, after the node's own.
    u32 count = 1;
    float least = GREATER((float)least_share * (strong + fixed), LEAST_FLOAT), total = shares[0];
    for (; count < len && count < most; count++) {
        u32 best = count;
        for (u32 place = count + 1; place < len; place++)
            if (shares[place] > shares[best]) best = place;
        if (shares[best] < least) break;
        u32 aggregate = listed[best];
        float share = shares[best];
        listed[best] = listed[count], shares[best] = shares[count];
        listed[count] = aggregate, shares[count] = share;
        total += share;
    }
    if (!kept) {
        kept_starts[node] = count;
        return;
    }

    // The diagonal that remains once the weak neighbours are added to it, relative to the true one.
    float step = (float)damping / fmax(fmax(strong + fixed, 1.0f - all + strong + fixed), 0.05f);
    float enlarged = fmin(step * strong / fmax(total, LEAST_FLOAT), 3.4e38f), leak = 1.0f - all + fixed;
    double own = 1.0 - (fabs(leak) > WEIGHT_NOISE ? (double)(step * leak) : 0.0), whole = (double)LEAST_FLOAT;
    for (u32 place = 0; place < count; place++) {
        if (place > 0) own -= (double)(shares[place] * enlarged);
        whole += (double)shares[place];
    }
    for (u32 place = 0; place < count; place++) {
        u64 to = kept_starts[node];
        for (u32 other = 0; other < count; other++)
            to += position_of(listed[other], owned, below) < position_of(listed[place], owned, below);
        kept[to] = listed[place];
        double weight = place == 0 ? own : (double)(shares[place] * enlarged);
        if (kept_shares) kept_shares[to] = ((double)shares[place] + (place == 0 ? (double)LEAST_FLOAT : 0.0)) / whole;
        else values[to] = scaled(candidate ? candidate[node] : ONE, weight);
    }
}

// A thread sums one entry of A times the candidates over an aggregate, with its share of the dropped ones.
KERNEL sum_by_aggregate(SQUARE, u64 blocks, u64 count, IN(float) weights, IN(float) thresholds, double filter,
                        IN(u32) aggregates, IN(scalar) candidates, IN(u64) kept_starts, IN(u32) kept,
                        IN(double) kept_shares, OUT(scalar) sums) {
    u64 block = ITEM / (n * count), r = ITEM / count % n, c = ITEM % count;
    if (block >= blocks) return;
    u64 node = row_holding(kept_starts, nodes, block);
    float threshold = thresholds[node] * (float)filter;
    scalar sum = ZERO, dropped = ZERO;
    for (u64 k = starts[node]; k < starts[node + 1]; k++) {
        u64 column = columns[k], line = line_at(starts, node, k, r, n, n);
        if (aggregates[column] == NONE) continue;
        u32 aggregate = aggregates[weights[k] >= threshold ? column : node];
        bool is_kept = false;
        for (u64 other = kept_starts[node]; other < kept_starts[node + 1]; other++)
            is_kept = is_kept || kept[other] == aggregate;
        if (is_kept && aggregate != kept[block]) continue;
        scalar term = ZERO;
        for (u64 j = 0; j < n; j++)
            term = plus(term, times(values[line + j], candidates[(column * n + j) * count + c]));
        if (is_kept) sum = plus(sum, term);
        else dropped = plus(dropped, term);
    }
    sums[ITEM] = plus(sum, scaled(dropped, kept_shares[block]));
}

// A thread writes one entry of the candidates, less the damped D⁻¹ times any `sums`. Absent candidates are ones.
KERNEL take_jacobi_step(u64 nodes, u64 n, u64 blocks, u64 count, double damping, IN(scalar) inverses,
                        IN(u32) aggregates, IN(scalar) candidates, IN(u64) kept_starts, IN(u32) kept, IN(scalar) sums,
                        OUT(scalar) values) {
    u64 block = ITEM / (n * count), r = ITEM / count % n, c = ITEM % count;
    if (block >= blocks) return;
    u64 node = row_holding(kept_starts, nodes, block), row = node * n + r;
    scalar value = ZERO;
    for (u64 j = 0; j < n && sums; j++)
        value = plus(value, times(inverses[row * n + j], sums[(block * n + j) * count + c]));
    value = scaled(value, -damping);
    if (kept[block] == aggregates[node]) value = plus(value, candidates ? candidates[row * count + c] : ONE);
    values[line_at(kept_starts, node, block, r, n, count) + c] = value;
}

// A thread multiplies a line of a block by its aggregate's orthonormaliser, which is upper triangular.
KERNEL change_basis(u64 nodes, u64 n, u64 blocks, u64 count, IN(u64) kept_starts, IN(u32) kept,
                    IN(scalar) orthonormalisers, OUT(scalar) values) {
    u64 block = ITEM / n;
    if (block >= blocks) return;
    u64 line = line_at(kept_starts, row_holding(kept_starts, nodes, block), block, ITEM % n, n, count);
    for (u64 c = count; c-- > 0;) {
        scalar sum = ZERO;
        for (u64 j = 0; j <= c; j++)
            sum = plus(sum, times(values[line + j], orthonormalisers[((u64)kept[block] * count + j) * count + c]));
        values[line + c] = sum;
    }
}

// A thread sums the squares of a row of the restriction, times the fine rows' magnitudes.
KERNEL restrict_magnitudes(u64 rows, u64 height, u64 width, IN(u64) starts, IN(u32) columns, IN(scalar) values,
                           double factor, IN(double) fine, OUT(double) coarse) {
    if (ITEM >= rows) return;
    u64 node = ITEM / height;
    double sum = 0.0;
    for (u64 k = starts[node]; k < starts[node + 1]; k++) {
        u64 line = line_at(starts, node, k, ITEM % height, height, width);
        for (u64 c = 0; c < width; c++) sum += squared(values[line + c]) * fine[columns[k] * width + c];
    }
    coarse[ITEM] = factor * sum;
}
