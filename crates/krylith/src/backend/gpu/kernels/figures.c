// Joins `len` values of each of `count` figures into `fewer`. The first `sums` figures are sums, the others maxima.
KERNEL join_figures(u64 count, u64 sums, u64 len, u64 fewer, IN(double) from, OUT(double) to) {
    u64 figure = ITEM / fewer, first = ITEM % fewer;
    if (figure >= count) return;
    double value = from[figure * len + first];
    for (u64 k = first + fewer; k < len; k += fewer) {
        double next = from[figure * len + k];
        value = figure < sums ? value + next : GREATER(next, value);
    }
    to[ITEM] = value;
}
