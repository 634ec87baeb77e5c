// Prefix sums and a stable sort for set-up. A group takes a tile of adjacent items, and every run gives the same result.

// The items of a thread, and the threads whose totals one of them adds up.
#define SCAN_RUN 8
#define SEGMENT 16

// The sum of the earlier threads' values. The whole group must call it, once, with GROUP + GROUP / SEGMENT words.
FUNCTION u64 sum_before(u64 value, LOCAL u64 *room) {
    room[THREAD] = value;
    BARRIER();
    if (THREAD % SEGMENT == 0) {
        u64 total = 0;
        for (u32 k = THREAD; k < THREAD + SEGMENT; k++) {
            u64 next = room[k];
            room[k] = total;
            total += next;
        }
        room[GROUP + THREAD / SEGMENT] = total;
    }
    BARRIER();
    u64 sum = room[THREAD];
    for (u32 segment = 0; segment < THREAD / SEGMENT; segment++) sum += room[GROUP + segment];
    return sum;
}

KERNEL total_tiles(u64 len, IN(u64) items, OUT(u64) totals) {
    SHARED u64 room[GROUP + GROUP / SEGMENT];
    u64 first = GROUP_INDEX * GROUP * SCAN_RUN + THREAD, total = 0;
    UNROLL for (u32 j = 0; j < SCAN_RUN; j++) total += first + j * GROUP < len ? items[first + j * GROUP] : 0;
    total += sum_before(total, room);
    if (THREAD == GROUP - 1) totals[GROUP_INDEX] = total;
}

// Replaces each item by the sum of those before it. `before` has that of each tile, if there are several.
KERNEL scan_tiles(u64 len, OUT(u64) items, IN(u64) before) {
    SHARED u64 room[GROUP + GROUP / SEGMENT];
    u64 first = ITEM * SCAN_RUN, total = 0, own[SCAN_RUN];
    UNROLL for (u32 j = 0; j < SCAN_RUN; j++) own[j] = first + j < len ? items[first + j] : 0, total += own[j];
    total = sum_before(total, room) + (before ? before[GROUP_INDEX] : 0);
    UNROLL for (u32 j = 0; j < SCAN_RUN; j++) {
        if (first + j < len) items[first + j] = total;
        total += own[j];
    }
}

// A radix sort goes by bytes, so that a group has a thread for each value of a digit. Its tile is so many rounds of an
// item a thread. `places` has an item for each digit and tile.
#define SORT_ROUNDS 8
#define SETS (GROUP / LANES)

KERNEL count_bytes(u64 len, u64 tiles, u64 shift, IN(u32) keys, OUT(u64) places) {
    SHARED u32 counts[GROUP];
    counts[THREAD] = 0;
    BARRIER();
    u64 first = GROUP_INDEX * GROUP * SORT_ROUNDS + THREAD;
    UNROLL for (u32 j = 0; j < SORT_ROUNDS; j++)
        if (first + j * GROUP < len) ATOMIC_ADD(counts + (keys[first + j * GROUP] >> shift & 255), 1u);
    BARRIER();
    places[THREAD * tiles + GROUP_INDEX] = counts[THREAD];
}

// The places have been scanned. Absent `origins` are 0, 1, 2 and so on.
KERNEL sort_by_byte(u64 len, u64 tiles, u64 shift, IN(u32) keys, IN(u64) origins, IN(u64) places,
                    OUT(u32) sorted_keys, OUT(u64) sorted_origins) {
    // For each set of lanes and each digit, a bit for the threads that hold it.
    SHARED u32 holders[SETS * GROUP];
    SHARED u64 next[GROUP];
    u64 place = places[THREAD * tiles + GROUP_INDEX], k = GROUP_INDEX * GROUP * SORT_ROUNDS + THREAD;
    u32 own_set = THREAD / LANES;
    ROLLED for (u32 round = 0; round < SORT_ROUNDS; round++, k += GROUP) {
        u32 key = k < len ? keys[k] : 0, digit = key >> shift & 255;
        u64 origin = origins && k < len ? origins[k] : k;
        next[THREAD] = place;
        UNROLL for (u32 set = 0; set < SETS; set++) holders[set * GROUP + THREAD] = 0;
        BARRIER();
        if (k < len) ATOMIC_ADD(holders + own_set * GROUP + digit, 1u << LANE);
        BARRIER();
        u64 to = next[digit] + COUNT_ONES(holders[own_set * GROUP + digit] & ((1u << LANE) - 1));
        for (u32 set = 0; set < own_set; set++) to += COUNT_ONES(holders[set * GROUP + digit]);
        if (k < len) sorted_keys[to] = key, sorted_origins[to] = origin;
        UNROLL for (u32 set = 0; set < SETS; set++) place += COUNT_ONES(holders[set * GROUP + THREAD]);
        BARRIER();
    }
}
