// Kernels that serve every scalar type.

// out[k] = from[indices[k]], for items of `words` 32-bit words; a thread moves one word. One of the two
// index arrays is given. `flip` is xor-ed into an item's last word, which can conjugate it.
KERNEL gather_words(u64 len, u64 words, u64 flip, IN(u32) from, IN(u32) narrow, IN(u64) wide, OUT(u32) out) {
    u64 k = ITEM >> (words / 2), word = ITEM & (words - 1);
    if (k >= len) return;
    out[ITEM] = from[(narrow ? narrow[k] : wide[k]) * words + word] ^ (word == words - 1 ? (u32)flip : 0);
}

// out[k] = from[first + k * stride], likewise.
KERNEL gather_strided(u64 len, u64 words, u64 first, u64 stride, IN(u32) from, OUT(u32) out) {
    u64 k = ITEM >> (words / 2), word = ITEM & (words - 1);
    if (k < len) out[ITEM] = from[(first + k * stride) * words + word];
}

FUNCTION void store_real(GLOBAL u32 *array, u64 is_single, u64 k, double value) {
    if (is_single) ((GLOBAL float *)array)[k] = (float)value;
    else ((GLOBAL double *)array)[k] = value;
}

// out = from * weights * factor, between any two scalar types.
KERNEL convert_scalars(u64 len, IN(u32) from, u64 from_single, u64 from_complex, IN(double) weights, double factor,
                       OUT(u32) out, u64 out_single, u64 out_complex) {
    u64 k = ITEM;
    if (k >= len) return;
    double x = load_real(from, from_single, k << from_complex);
    double y = from_complex ? load_real(from, from_single, 2 * k + 1) : 0.0, weight = weights ? weights[k] : 1.0;
    store_real(out, out_single, k << out_complex, x * weight * factor);
    if (out_complex) store_real(out, out_single, 2 * k + 1, y * weight * factor);
}
