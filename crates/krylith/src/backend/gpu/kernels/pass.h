// What the generated kernel of a vector program is made of.
//
// A group takes one piece: a tile that is aligned in the global index, or one of the smaller nodes
// before and after the tiles. A thread takes a run of adjacent entries, so that it can load 16 bytes
// at a time and form the lowest levels of a sum in registers.

#define RUN (COMPLEX && !SINGLE ? 2 : 4)
#define TILE (GROUP * RUN)
#define EACH UNROLL for (int j = 0; j < RUN; j++)

typedef struct ALIGNED(16) {
    scalar at[RUN];
} run;

// A thread's first local index, and how many entries from there on are its own.
typedef struct {
    u64 index;
    int count;
} place;

// `heads` small nodes with `head_len` entries come first, then `tiles` tiles, then the rest.
FUNCTION place locate(u64 first, u64 len, u64 heads, u64 head_len, u64 tiles, bool reduces) {
    u64 piece = GROUP_INDEX, start = head_len + (piece - heads) * TILE, size = TILE;
    if (!reduces) {
        size = LESSER(size, len - start);
    } else if (piece - heads >= tiles) {
        start = piece < heads ? 0 : head_len + tiles * TILE;
        for (u64 skip = piece < heads ? piece : piece - heads - tiles; skip > 0; skip--)
            start += node_at(first + start, first + len);
        size = node_at(first + start, first + len);
    }
    int left = (int)size - (int)THREAD * RUN;
    place mine = {start + THREAD * RUN, GREATER(0, LESSER(left, RUN))};
    return mine;
}

FUNCTION bool is_packed(GLOBAL const scalar *array, place mine) {
    return mine.count == RUN && (u64)(array + mine.index) % 16 == 0;
}

FUNCTION run load_run(GLOBAL const scalar *array, place mine) {
    if (is_packed(array, mine)) return *(GLOBAL const run *)(array + mine.index);
    run values;
    EACH {
        values.at[j] = ZERO;
        if (j < mine.count) values.at[j] = array[mine.index + j];
    }
    return values;
}

// From one column that serves all `columns`.
FUNCTION run load_repeated(GLOBAL const scalar *array, place mine, u64 columns) {
    u64 row = mine.index / columns, column = mine.index - row * columns;
    run values;
    EACH {
        values.at[j] = ZERO;
        if (j < mine.count) values.at[j] = array[row];
        if (++column == columns) {
            column = 0;
            row++;
        }
    }
    return values;
}

FUNCTION void store_run(GLOBAL scalar *array, place mine, run values) {
    if (is_packed(array, mine)) {
        *(GLOBAL run *)(array + mine.index) = values;
    } else {
        EACH if (j < mine.count) array[mine.index + j] = values.at[j];
    }
}

// Joins `term`, an expression in j, over a run.
#define REDUCE(result, peak, term)                                           \
    {                                                                        \
        double terms[4];                                                     \
        EACH terms[j] = j < mine.count ? (term) : (peak) ? -INFINITE : 0.0;  \
        result = join(terms[0], terms[1], peak);                             \
        if (RUN == 4) result = join(result, join(terms[2], terms[3], peak), peak); \
    }

// A kernel that reduces has PARTS parts, of which those with a bit in PEAKS are peaks, and then up to
// LISTED_PARTS from a list. It leaves its piece's value of each in `partials`.
#define OPEN_REDUCTIONS                                                         \
    SHARED double room[LANE_ROOM], joined[(PARTS + LISTED_PARTS) * LANE_SETS];  \
    double parts[PARTS + 1], listed;                                            \
    u32 part_count = PARTS;

#define CLOSE_REDUCTIONS                                                                          \
    UNROLL_JOINS for (int k = 0; k < PARTS; k++)                                               \
        deposit(parts[k], PEAKS >> k & 1, joined + k * LANE_SETS, room);                          \
    BARRIER();                                                                                    \
    if (THREAD < part_count)                                                                      \
        partials[THREAD * pieces + GROUP_INDEX] = join_all(joined + THREAD * LANE_SETS, LANE_SETS, PEAKS >> THREAD & 1);

// `flip` is -1 to conjugate a, else 1.
FUNCTION double dot_re(scalar a, scalar b, double flip) {
    return COMPLEX ? re(a) * re(b) - flip * im(a) * im(b) : re(a) * re(b);
}
FUNCTION double dot_im(scalar a, scalar b, double flip) { return re(a) * im(b) + flip * im(a) * re(b); }

// A term of the moderate (0), tiny (1) or huge (2) squares; see `norm2_terms` in backend/reduction.rs.
FUNCTION double square_in(int range, scalar a) {
    double size = COMPLEX ? fmax(fabs(re(a)), fabs(im(a))) : fabs(re(a));
    int found = SINGLE ? 0 : size < TWO_TO(-480) ? 1 : size > TWO_TO(480) ? 2 : 0;
    double scale = TWO_TO(range == 0 ? 0 : range == 1 ? 600 : -600);
    double x = re(a) * scale, y = im(a) * scale;
    return found != range ? 0.0 : COMPLEX ? x * x + y * y : x * x;
}

FUNCTION double random_part(u64 seed, u64 index) {
    int bits = SINGLE ? 24 : 53;
    return (double)(hash(seed, index) >> (64 - bits)) * TWO_TO(-bits);
}
FUNCTION scalar random_entry(u64 seed, u64 index) {
    return from_parts(random_part(seed, 2 * index), random_part(seed, 2 * index + 1));
}

