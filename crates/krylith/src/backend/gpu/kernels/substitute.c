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

FUNCTION scalar scaled(scalar x, double alpha_re, double alpha_im) {
    return alpha_re != 1.0 || alpha_im != 0.0 ? times(from_parts(alpha_re, alpha_im), x) : x;
}

// `needed` holds a row's columns whose y is known, which are `rows` or more, and then places. x may be y.
#define SYSTEM_WITH(ARRAY)                                                                                          \
    u64 rows, u64 columns, u64 warp, ARRAY(u32) order, ARRAY(u64) starts, ARRAY(u32) needed, ARRAY(scalar) values,  \
    ARRAY(scalar) diagonal, double alpha_re, double alpha_im, GLOBAL const scalar *x, GLOBAL scalar *y
#define SYSTEM SYSTEM_WITH(IN)
// Oclgrind cannot run a function whose pointers are restricted.
#define PLAIN(type) GLOBAL const type *

KERNEL substitute(SYSTEM, GLOBAL u64 *all_solved, u64 epoch, GLOBAL u32 *stalled, u64 patience, u64 sets,
                  IN(u32) set_starts, IN(u32) gates, GLOBAL u32 *counter, u64 first_ticket) {
    SHARED u32 ticket, finished, verdict, arrived[GROUP / LANES];
    SHARED scalar shares[GROUP];
    u32 lane = THREAD % (u32)warp, own_warp = THREAD / (u32)warp;
    if (lane == 0) arrived[own_warp] = 0;
    u32 turn = take_ticket(counter, &ticket, &finished) - (u32)first_ticket;
    u32 group = turn / (u32)columns, column = turn % (u32)columns, gate = gates[group];
    GLOBAL u64 *solved = all_solved + rows * WORDS * column;
    u64 set = (u64)group * (GROUP / (u32)warp) + own_warp, place = 0, polls = 0;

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
        sum = scaled(x[row * columns + column], alpha_re, alpha_im);
        if (diagonal) pivot = diagonal[place];
    }
    for (; left.next < left.end && needed[left.next] >= rows; left.next += left.stride)
        sum = minus(sum, times(values[left.next], y[needed[left.next] * columns + column]));
    refill(&left, needed, values);
    // The gate lies in an earlier group, so this wait may block.
    while (THREAD == 0 && gate != NO_PLACE && peek_long(solved + gate) >> 32 != epoch)
        if (gives_up(&polls, patience, stalled)) break;
    BARRIER();

#define COMPLETE_ROW                                    \
    {                                                   \
        if (diagonal) sum = over(sum, pivot);           \
        post_solved(solved + place, rows, epoch, sum);  \
        y[row * columns + column] = sum;                \
        owns_row = false;                               \
    }
    bool working = true;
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
    } while (!leaves(&finished, &verdict, &polls, patience, stalled));
}

// Solves a row whose inputs are in y. It adds in the order of `substitute`, and so gives the same bits.
FUNCTION void solve_row(SYSTEM_WITH(PLAIN), u64 place, u64 column) {
    u64 begin = starts[place], end = starts[place + 1], lanes = end - begin > SHORT_ROW ? warp : 1;
    u64 item = order[place] * columns + column;
    scalar sum = ZERO;
    for (u64 lane = 0; lane < lanes; lane++) {
        scalar share = lane == 0 ? scaled(x[item], alpha_re, alpha_im) : ZERO;
        for (u64 k = begin + lane; k < end; k += lanes) {
            u64 input = needed[k] < rows ? order[needed[k]] : needed[k];
            share = minus(share, times(values[k], y[input * columns + column]));
        }
        sum = lane == 0 ? share : plus(sum, share);
    }
    y[item] = diagonal ? over(sum, diagonal[place]) : sum;
}
#define SOLVE_ROW(place, column) \
    solve_row(rows, columns, warp, order, starts, needed, values, diagonal, alpha_re, alpha_im, x, y, place, column)

// One group solves the rows that a stalled launch has left, level by level. Without a stall it does nothing.
KERNEL substitute_rest(SYSTEM, IN(u64) all_solved, u64 epoch, IN(u32) stalled, u64 levels, IN(u32) level_starts) {
    u64 open_levels = *stalled ? levels : 0;
    for (u64 level = 0; level < open_levels; level++) {
        for (u64 item = level_starts[level] * columns + THREAD; item < level_starts[level + 1] * columns; item += GROUP) {
            u64 place = item / columns, column = item % columns;
            if (all_solved[rows * WORDS * column + place] >> 32 != epoch) SOLVE_ROW(place, column);
        }
        GLOBAL_BARRIER();
    }
}

// Solves the level with these places.
KERNEL substitute_level(SYSTEM, u64 first, u64 end) {
    u64 place = first + ITEM / columns;
    if (place < end) SOLVE_ROW(place, ITEM % columns);
}
