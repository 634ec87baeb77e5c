// What the triangular solve and its analysis share.
//
// A group takes a ticket when it starts, and tickets follow an order in which every row comes after those it
// needs, so a row only ever waits for a group that is already running. No thread blocks on a row of its own
// group: each tries its row, and all meet at a barrier before they try again.
//
// CUDA promises that a running group keeps running. OpenCL does not, so there a group polls only so often.
// Then it marks the launch as stalled and ends, with each of its rows either finished or untouched.

// A row that needs more entries than this gets a warp.
#define SHORT_ROW 16
#define NO_PLACE 0xffffffffu
#define FOR_EVER (~(u64)0)

// The whole group must call it, before it uses `finished`.
FUNCTION u32 take_ticket(GLOBAL u32 *counter, LOCAL u32 *ticket, LOCAL u32 *finished) {
    if (THREAD == 0) *ticket = ATOMIC_ADD(counter, 1u), *finished = 0;
    BARRIER();
    return *ticket;
}

// Counts a poll in vain. Now and then it looks whether another group has given up, whose rows will never come.
FUNCTION bool gives_up(u64 *polls, u64 patience, GLOBAL u32 *stalled) {
    if (patience == FOR_EVER) return false;
    if (*polls % 1024 == 0 && peek(stalled)) *polls = patience;
    if ((*polls)++ < patience) return false;
    post(stalled, 1);
    return true;
}

// Whether the group leaves its loop of tries. The whole group must call it, after a barrier.
FUNCTION bool leaves(LOCAL u32 *finished, LOCAL u32 *verdict, u64 *polls, u64 patience, GLOBAL u32 *stalled) {
    if (THREAD == 0) *verdict = *finished == GROUP || gives_up(polls, patience, stalled);
    BARRIER();
    return *verdict;
}

