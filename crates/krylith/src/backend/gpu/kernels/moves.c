// Kernels that serve every scalar type.

// Row k of out = row indices[k] of from, for items of `words` 32-bit words; a thread moves one word. One of the
// two index arrays is given. `flip` is xor-ed into an item's last word, which can conjugate it.
KERNEL gather_words(u64 len, u64 columns, u64 words, u64 flip, IN(u32) from, IN(u32) narrow, IN(u64) wide,
                    OUT(u32) out) {
    u64 item = ITEM >> (words / 2), word = ITEM & (words - 1), k = row_of(item, columns);
    if (k >= len) return;
    u64 source = (narrow ? narrow[k] : wide[k]) * columns + (item - k * columns);
    out[ITEM] = from[source * words + word] ^ (word == words - 1 ? (u32)flip : 0);
}

// out[k] = from[first + k * stride], likewise.
KERNEL gather_strided(u64 len, u64 words, u64 first, u64 stride, IN(u32) from, OUT(u32) out) {
    u64 k = ITEM >> (words / 2), word = ITEM & (words - 1);
    if (k < len) out[ITEM] = from[(first + k * stride) * words + word];
}

// out[k] = from[k] * weight * factor, between any two scalar types.
FUNCTION void convert_item(u64 k, GLOBAL const u32 *from, u64 from_single, u64 from_complex, double weight,
                           double factor, GLOBAL u32 *out, u64 out_single, u64 out_complex) {
    double x = load_real(from, from_single, k << from_complex);
    double y = from_complex ? load_real(from, from_single, 2 * k + 1) : 0.0;
    store_real(out, out_single, k << out_complex, x * weight * factor);
    if (out_complex) store_real(out, out_single, 2 * k + 1, y * weight * factor);
}

// With a weight for each row, if any.
KERNEL convert_scalars(u64 len, u64 columns, IN(u32) from, u64 from_single, u64 from_complex, IN(double) weights,
                       double factor, OUT(u32) out, u64 out_single, u64 out_complex) {
    if (ITEM >= len) return;
    double weight = weights ? weights[row_of(ITEM, columns)] : 1.0;
    convert_item(ITEM, from, from_single, from_complex, weight, factor, out, out_single, out_complex);
}

#define FACTOR(k) , double given##k

// With a factor for each of `count` columns, from `first` on.
KERNEL convert_columns(u64 rows, u64 columns, u64 first, u64 count, IN(u32) from, u64 from_single, u64 from_complex,
                       OUT(u32) out, u64 out_single, u64 out_complex EACH_COLUMN(FACTOR)) {
    u64 row = row_of(ITEM, count), column = ITEM - row * count;
    if (row >= rows) return;
    double factor = EACH_COLUMN(PICK) given0;
    u64 k = row * columns + first + column;
    convert_item(k, from, from_single, from_complex, 1.0, factor, out, out_single, out_complex);
}
