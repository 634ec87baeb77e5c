// How strongly each node depends on its neighbours; see `Coupling` in backend/coarsening.rs. The weights have signs
// unless there are `scales`. An absent `candidate` is the constant.
KERNEL weigh_couplings(SQUARE, IN(scalar) inverses, IN(scalar) candidate, IN(double) scales, double strength,
                       double dominant, double opposed, double opposed_limit, OUT(float) weights,
                       OUT(float) thresholds, OUT(double) absolute) {
    u64 node = ITEM;
    if (node >= nodes) return;
    scalar factor = ZERO;
    double unit = 1.0;
    if (!scales) {
        scalar own = candidate ? candidate[node] : ONE;
        if (!is_zero(own)) factor = minus(ZERO, over(inverses[node], own));
        unit = squared(own) / modulus(inverses[node]);
    }
    float largest = 0.0f, least = 0.0f, sum = 0.0f;
    for (u64 k = starts[node]; k < starts[node + 1]; k++) {
        u64 column = columns[k];
        float weight = 0.0f;
        if (column != node && scales) {
            double squares = 0.0;
            for (u64 r = 0; r < n; r++) {
                u64 line = line_at(starts, node, k, r, n, n);
                for (u64 c = 0; c < n; c++)
                    squares += squared(scaled(values[line + c], scales[node * n + r] * scales[column * n + c]));
            }
            weight = (float)sqrt(squares / (double)n);
        } else if (column != node) {
            scalar share = times(factor, values[k]);
            weight = (float)re(candidate ? times(share, candidate[column]) : share);
        }
        weights[k] = weight;
        largest = GREATER(weight, largest);
        least = LESSER(weight, least);
        sum += GREATER(weight, 0.0f);
    }
    float balancing = LESSER(-(float)opposed * least, (float)opposed_limit * largest);
    float threshold = GREATER(GREATER(largest * (float)strength, balancing), (float)TWO_TO(-126));
    thresholds[node] = sum > (float)dominant ? threshold : (float)INFINITE;
    absolute[node] = sum > (float)dominant ? (double)threshold * unit : INFINITE;
}

