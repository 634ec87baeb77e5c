// The triangular solve, in one launch. Rows are in the order of the levels, so the threads of a warp poll
// adjacent words.
//
// A solved entry is posted in `solved` as 64-bit words, each with 32 bits of the value and a ready flag
// beside them. So one poll brings both, without a fence, and no value has a special meaning. The flag is
// `epoch`, which is new at each launch, so nothing is cleared.
//
// With several columns, successive tickets take the same rows for each column in turn. So the columns wait for
// their levels together, and all but the first find the matrix in the cache.

// Entries that a thread holds in registers while it waits, and polls together.
#define BATCH 4
#define WORDS (REAL_BYTES / 4 * (1 + COMPLEX))

typedef union {
    scalar value;
    u32 words[WORDS];
} split_scalar;

// What remains of a thread's entries: `held` in registers, and then every `stride`-th from `next` to `end`.
typedef struct {
    u64 next, end;
    u32 stride, held, places[BATCH];
    scalar values[BATCH];
} backlog;

FUNCTION void refill(backlog *left, GLOBAL const u32 *needed, GLOBAL const scalar *values) {
    left->held = 0;
    UNROLL for (u32 j = 0; j < BATCH; j++) {
        if (left->next >= left->end) continue;
        left->places[j] = needed[left->next], left->values[j] = values[left->next];
        left->next += left->stride, left->held++;
    }
}

// Subtracts the held entries' terms if all their rows are solved, and says whether they were.
FUNCTION bool try_held(const backlog *left, GLOBAL u64 *solved, u64 rows, u64 epoch, scalar *sum) {
    u64 seen[BATCH * WORDS];
    UNROLL for (u32 k = 0; k < BATCH * WORDS; k++) {
        seen[k] = epoch << 32;
        if (k / WORDS < left->held) seen[k] = peek_long(solved + k % WORDS * rows + left->places[k / WORDS]);
    }
    bool ready = true;
    UNROLL for (u32 k = 0; k < BATCH * WORDS; k++) ready &= seen[k] >> 32 == epoch;
    UNROLL for (u32 j = 0; j < BATCH; j++) {
        split_scalar input;
        UNROLL for (u32 word = 0; word < WORDS; word++) input.words[word] = (u32)seen[j * WORDS + word];
        if (ready && j < left->held) *sum = minus(*sum, times(left->values[j], input.value));
    }
    return ready;
}

FUNCTION void post_solved(GLOBAL u64 *solved, u64 rows, u64 epoch, scalar value) {
    split_scalar output;
    output.value = value;
    UNROLL for (u32 word = 0; word < WORDS; word++) post_long(solved + word * rows, epoch << 32 | output.words[word]);
}

// `needed` holds a row's columns whose y is known, which are `rows` or more, and then places. x may be y.
KERNEL substitute(u64 rows, u64 columns, u64 sets, u64 warp, IN(u32) set_starts, IN(u32) gates, IN(u32) order,
                  IN(u64) starts, IN(u32) needed, IN(scalar) values, IN(scalar) diagonal, GLOBAL u32 *counter,
                  u64 first_ticket, GLOBAL u64 *all_solved, u64 epoch, double alpha_re, double alpha_im,
                  GLOBAL const scalar *x, GLOBAL scalar *y) {
    SHARED u32 ticket, finished, arrived[GROUP / LANES];
    SHARED scalar shares[GROUP];
    u32 lane = THREAD % (u32)warp, own_warp = THREAD / (u32)warp;
    if (lane == 0) arrived[own_warp] = 0;
    u32 turn = take_ticket(counter, &ticket, &finished) - (u32)first_ticket;
    u32 group = turn / (u32)columns, column = turn % (u32)columns, gate = gates[group];
    GLOBAL u64 *solved = all_solved + rows * WORDS * column;
    u64 set = (u64)group * (GROUP / (u32)warp) + own_warp, place = 0;

    backlog left;
    left.next = left.end = 0, left.stride = 1;
    bool is_long = false, owns_row = false;
    if (set < sets) {
        place = set_starts[set];
        is_long = starts[place + 1] - starts[place] > SHORT_ROW;
        owns_row = place + lane < set_starts[set + 1];
        if (is_long) {
            left.next = starts[place] + lane, left.end = starts[place + 1], left.stride = (u32)warp;
        } else if (owns_row) {
            place += lane, left.next = starts[place], left.end = starts[place + 1];
        }
    }
    u32 row = 0;
    scalar sum = ZERO, pivot = ONE;
    if (owns_row) {
        row = order[place];
        sum = x[row * columns + column];
        if (alpha_re != 1.0 || alpha_im != 0.0) sum = times(from_parts(alpha_re, alpha_im), sum);
        if (diagonal) pivot = diagonal[place];
    }
    for (; left.next < left.end && needed[left.next] >= rows; left.next += left.stride)
        sum = minus(sum, times(values[left.next], y[needed[left.next] * columns + column]));
    refill(&left, needed, values);
    // The gate lies in an earlier group, so this wait may block.
    while (THREAD == 0 && gate != NO_PLACE && peek_long(solved + gate) >> 32 != epoch) {}
    BARRIER();

#define COMPLETE_ROW                                    \
    {                                                   \
        if (diagonal) sum = over(sum, pivot);           \
        post_solved(solved + place, rows, epoch, sum);  \
        y[row * columns + column] = sum;                \
        owns_row = false;                               \
    }
    bool working = true, all_finished;
    do {
        if (working) {
            while (left.held > 0 && try_held(&left, solved, rows, epoch, &sum)) refill(&left, needed, values);
            working = left.held > 0;
            if (!working) {
                if (is_long) {
                    shares[THREAD] = sum;
                    ATOMIC_ADD(arrived + own_warp, 1u);
                } else if (owns_row) COMPLETE_ROW
                ATOMIC_ADD(&finished, 1u);
            }
        }
        BARRIER();
        if (owns_row && is_long && arrived[own_warp] == warp) {
            for (u32 other = 1; other < warp; other++) sum = plus(sum, shares[THREAD + other]);
            COMPLETE_ROW
        }
        all_finished = finished == GROUP;
        BARRIER();
    } while (!all_finished);
}
