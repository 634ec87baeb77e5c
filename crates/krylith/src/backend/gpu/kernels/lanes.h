// What LANES adjacent threads find out together. The whole group must make each call, with a shared array of VOTE_ROOM
// words, and so a loop around one asks `goes_on`.

#ifdef __CUDACC_RTC__

#define VOTE_ROOM 1

// A bit for each lane.
FUNCTION u32 lanes_where(bool holds, u32 *) { return __ballot_sync(0xffffffffu, holds); }

FUNCTION u32 least_of_lanes(u32 value, u32 *) {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(0xffffffffu, value);
#else
    UNROLL for (int gap = 1; gap < LANES; gap *= 2) value = min(value, __shfl_xor_sync(0xffffffffu, value, gap));
    return value;
#endif
}

// Whether any of the threads that must keep in step has more to do.
FUNCTION bool goes_on(bool has_more, u32 *) { return __any_sync(0xffffffffu, has_more); }

#else

#define VOTE_ROOM (GROUP + GROUP / LANES)

// Leaves the least or the union of each set's values after the GROUP words that bring them.
FUNCTION void gather_votes(u32 value, bool takes_least, LOCAL u32 *room) {
    room[THREAD] = value;
    BARRIER();
    if (LANE == 0) {
        for (u32 lane = 1; lane < LANES; lane++)
            value = takes_least ? LESSER(value, room[THREAD + lane]) : value | room[THREAD + lane];
        room[GROUP + THREAD / LANES] = value;
    }
    BARRIER();
}

FUNCTION u32 lanes_where(bool holds, LOCAL u32 *room) {
    gather_votes((u32)holds << LANE, false, room);
    return room[GROUP + THREAD / LANES];
}

FUNCTION u32 least_of_lanes(u32 value, LOCAL u32 *room) {
    gather_votes(value, true, room);
    return room[GROUP + THREAD / LANES];
}

FUNCTION bool goes_on(bool has_more, LOCAL u32 *room) {
    gather_votes(has_more, false, room);
    u32 any = 0;
    for (u32 set = 0; set < GROUP / LANES; set++) any |= room[GROUP + set];
    return any != 0;
}

#endif

FUNCTION u32 greatest_of_lanes(u32 value, LOCAL u32 *room) { return ~least_of_lanes(~value, room); }
