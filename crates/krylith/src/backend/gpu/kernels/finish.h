// What becomes of the sum for item `at`, in `row`; `how` counts the variants of `Finish` in backend/product.rs.
FUNCTION void finish_item(u64 how, u64 row, u64 at, scalar sum, GLOBAL const scalar *x, GLOBAL const scalar *b,
                          GLOBAL const scalar *weights, GLOBAL scalar *y) {
    if (how == 1) sum = plus(y[at], sum);
    if (how >= 2) sum = minus(b[at], sum);
    if (how == 3) sum = plus(x[at], times(weights[row], sum));
    y[at] = sum;
}

