// Copies the points of `count` pairs of boxes, for items of 1, 2 or 4 32-bit `words`; a thread moves one word.
// `starts` has each pair's first point, and `places` says where its source and its target are in `regions`.
// The two arrays may be one.
KERNEL copy_boxes(u64 points, u64 words, u64 count, IN(u64) starts, IN(u64) places, IN(u32) regions,
                  GLOBAL const u32 *from, GLOBAL u32 *to) {
    u64 item = ITEM >> (words / 2);
    u64 word = ITEM & (words - 1);
    if (item >= points) return;
    u64 pair = row_holding(starts, count, item);
    u32 point = (u32)(item - starts[pair]);
    u64 source = position_in(regions + places[2 * pair], point);
    u64 target = position_in(regions + places[2 * pair + 1], point);
    to[target * words + word] = from[source * words + word];
}
