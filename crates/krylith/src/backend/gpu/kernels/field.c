// The grid reductions: the terms of base/summary.rs, summed without rounding.
//
// A sum is a fixed-point number of DIGITS digits, each counting units of 32 bits in a 64-bit word, so no
// carries are needed. A thread keeps a window of a few digits in registers, and adds it to memory when a term
// falls outside. Memory has a copy of every word for each lane, so that the atomics of a warp coalesce.

#define TERMS 7
#define BIAS 5504
#define DIGITS 341
#define WINDOW 5
// The words are the greatest value, the greatest negated one and the first bad weight's complement; then for each
// term its digits, and how often it was +infinity, -infinity and NaN.
#define PEAK_WORDS 3
#define FIRST_WORD(term) ((PEAK_WORDS + (term) * (DIGITS + 3)) * LANES)

typedef struct {
    double fraction;
    int exponent;
} unbounded;

FUNCTION unbounded split(double value) {
    int exponent = 0;
    unbounded parts;
    parts.fraction = frexp(value, &exponent);
    parts.exponent = exponent;
    return parts;
}

FUNCTION unbounded product_of(unbounded a, unbounded b) {
    unbounded both = {a.fraction * b.fraction, a.exponent + b.exponent};
    return both;
}

typedef struct {
    int first;
    i64 digits[WINDOW];
} window;

FUNCTION void empty_window(window *sum, GLOBAL u64 *words) {
    UNROLL for (int k = 0; k < WINDOW; k++) {
        if (sum->digits[k] != 0) ATOMIC_ADD_LONG(words + (sum->first + k) * LANES, (u64)sum->digits[k]);
        sum->digits[k] = 0;
    }
}

FUNCTION void add_term(window *sum, unbounded term, GLOBAL u64 *words) {
    if (term.fraction == 0.0) return;
    if (!(fabs(term.fraction) < INFINITE)) {
        ATOMIC_ADD_LONG(words + (DIGITS + (term.fraction > 0.0 ? 0 : term.fraction < 0.0 ? 1 : 2)) * LANES, (u64)1);
        return;
    }
    u64 bits = TO_BITS(term.fraction), size = (bits & (((u64)1 << 52) - 1)) | (u64)1 << 52;
    int unit = term.exponent + (int)(bits >> 52 & 0x7ff) - 1075 + BIAS, digit = unit / 32, shift = unit % 32;
    if (digit < sum->first || digit + 3 > sum->first + WINDOW) {
        empty_window(sum, words);
        sum->first = digit - 1;
    }
    u32 low = (u32)(size << shift), middle = (u32)(size >> (32 - shift)), high = (u32)(size >> 32 >> (32 - shift));
    UNROLL for (int k = 0; k < WINDOW; k++) {
        int at = sum->first + k - digit;
        i64 part = at == 0 ? low : at == 1 ? middle : at == 2 ? high : 0;
        sum->digits[k] += term.fraction < 0.0 ? -part : part;
    }
}

// Words in the order of the values, with NaN above all.
FUNCTION u64 order_key(double value) {
    return value != value ? ~(u64)0 : TO_BITS(value) >> 63 ? ~TO_BITS(value) : TO_BITS(value) | (u64)1 << 63;
}

// `wanted` has a bit for each term. `regions` holds that of the values, and from `weights_region` on the weights'.
KERNEL sum_field(u64 points, u64 threads, u64 wanted, IN(u32) values, u64 is_single, u64 is_complex, IN(u32) weights,
                 u64 single_weights, IN(u32) regions, u64 weights_region, GLOBAL u64 *copies) {
    if (ITEM >= threads) return;
    GLOBAL u64 *words = copies + LANE;
    window sums[TERMS];
    UNROLL for (int t = 0; t < TERMS; t++) {
        sums[t].first = 0;
        UNROLL for (int k = 0; k < WINDOW; k++) sums[t].digits[k] = 0;
    }
    double greatest = -INFINITE, negated_least = -INFINITE;
    for (u64 point = ITEM; point < points; point += threads) {
        double given = 1.0;
        if (weights) given = load_real(weights, single_weights, position_in(regions + weights_region, (u32)point));
        if (!(given > 0.0 && given < INFINITE)) {
            if (given != 0.0) ATOMIC_MAX_LONG(words + 2 * LANES, ~point);
            continue;
        }
        u64 at = position_in(regions, (u32)point) << is_complex;
        double x = load_real(values, is_single, at), y = is_complex ? load_real(values, is_single, at + 1) : 0.0;
        double ranked = x;
        unbounded size = split(fabs(x));
        if (is_complex) {
            double rough = fabs(x) + fabs(y);
            int shift = rough > TWO_TO(400) ? -600 : rough < TWO_TO(-400) ? 600 : 0;
            double scale = TWO_TO(shift), modulus = sqrt((x * scale) * (x * scale) + (y * scale) * (y * scale));
            ranked = modulus * TWO_TO(-shift);
            size = split(modulus);
            size.exponent -= shift;
        }
        greatest = larger(greatest, ranked), negated_least = larger(negated_least, -ranked);
        unbounded weight = split(given), square = product_of(size, size), cube = product_of(square, size);
        unbounded terms[TERMS] = {{1.0, 0}, split(x), split(y), size, square, cube, product_of(square, square)};
        UNROLL for (int t = 0; t < TERMS; t++)
            if (wanted >> t & 1) add_term(sums + t, product_of(terms[t], weight), words + FIRST_WORD(t));
    }
    ATOMIC_MAX_LONG(words, order_key(greatest));
    ATOMIC_MAX_LONG(words + LANES, order_key(negated_least));
    UNROLL for (int t = 0; t < TERMS; t++) empty_window(sums + t, words + FIRST_WORD(t));
}

KERNEL merge_copies(u64 len, IN(u64) copies, OUT(u64) words) {
    if (ITEM >= len) return;
    u64 word = 0;
    for (u64 k = ITEM * LANES; k < (ITEM + 1) * LANES; k++)
        word = ITEM < PEAK_WORDS ? GREATER(word, copies[k]) : word + copies[k];
    words[ITEM] = word;
}
