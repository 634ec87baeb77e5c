// Between single columns and `count` of the `columns` of an array, from `first` on. Neighbouring warps take
// neighbouring rows, so they share the lines of a single column while those are in the cache.

#define SOURCE(k) , GLOBAL const scalar *given##k
#define TARGET(k) , GLOBAL scalar *given##k

// An absent source stands for zeros.
KERNEL pack_columns(u64 rows, u64 columns, u64 first, u64 count, OUT(scalar) out EACH_COLUMN(SOURCE)) {
    u64 row = row_of(ITEM, count), column = ITEM - row * count;
    if (row >= rows) return;
    GLOBAL const scalar *source = EACH_COLUMN(PICK) given0;
    out[row * columns + first + column] = source ? source[row] : ZERO;
}

KERNEL unpack_columns(u64 rows, u64 columns, u64 first, u64 count, IN(scalar) from EACH_COLUMN(TARGET)) {
    u64 row = row_of(ITEM, count), column = ITEM - row * count;
    if (row >= rows) return;
    GLOBAL scalar *target = EACH_COLUMN(PICK) given0;
    target[row] = from[row * columns + first + column];
}

// The bits of moduli have their order, and those of a NaN lie above all. `threads` is a multiple of `columns`.
KERNEL column_peaks(u64 len, u64 columns, u64 threads, IN(scalar) from, GLOBAL u64 *peaks) {
    if (ITEM >= threads) return;
    u64 own = 0;
    for (u64 k = ITEM; k < len; k += threads) {
        u64 bits = TO_BITS(modulus(from[k]));
        own = GREATER(own, bits);
    }
    GLOBAL u64 *peak = peaks + ITEM % columns;
    if (own > peek_long(peak)) ATOMIC_MAX_LONG(peak, own);
}
