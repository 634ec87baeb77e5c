// Reads and writes arrays whose scalar type is an argument.
FUNCTION double load_real(GLOBAL const u32 *array, u64 is_single, u64 k) {
    return is_single ? (double)((GLOBAL const float *)array)[k] : ((GLOBAL const double *)array)[k];
}

FUNCTION void store_real(GLOBAL u32 *array, u64 is_single, u64 k, double value) {
    if (is_single) ((GLOBAL float *)array)[k] = (float)value;
    else ((GLOBAL double *)array)[k] = value;
}

