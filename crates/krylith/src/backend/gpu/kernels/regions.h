// As `Region::position` in base/region.rs. A region is its first position, its run, the number of further
// directions, and their lengths and strides.
FUNCTION u64 position_in(GLOBAL const u32 *region, u32 point) {
    u32 position = region[0] + point % region[1], rest = point / region[1];
    for (u32 k = 0; k < region[2]; k++) {
        position += rest % region[3 + 2 * k] * region[4 + 2 * k];
        rest /= region[3 + 2 * k];
    }
    return position;
}

