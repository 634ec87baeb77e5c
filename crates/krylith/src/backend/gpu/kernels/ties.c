// The parts of a matrix, by the rules of data/matrix/ties.rs.

#define STRONG 1e-4

// `largest` has the largest modulus in the row of each column. The ghosts' rows have their entries in other ranks'
// columns, as pairs of a global column and a modulus.
#define TIES(in)                                                                                         \
    u64 rows, u64 first, in(u64) ghosts, in(u64) starts, in(u32) columns, in(scalar) values, in(double) largest, \
        in(u64) ghost_starts, in(double) ghost_entries
#define TIE_ARGUMENTS rows, first, ghosts, starts, columns, values, largest, ghost_starts, ghost_entries
#define READ(type) GLOBAL const type *

// The modulus of the entry that mirrors this one.
FUNCTION double mirrored(u64 row, u64 column, TIES(READ)) {
    bool is_owned = column < rows;
    u64 low = is_owned ? starts[column] : ghost_starts[column - rows];
    u64 high = is_owned ? starts[column + 1] : ghost_starts[column - rows + 1];
    while (low < high) {
        u64 middle = (low + high) / 2, found;
        if (!is_owned) found = (u64)ghost_entries[2 * middle];
        else found = columns[middle] < rows ? first + columns[middle] : ghosts[columns[middle] - rows];
        if (found == first + row) return is_owned ? modulus(values[middle]) : ghost_entries[2 * middle + 1];
        if (found < first + row) low = middle + 1;
        else high = middle;
    }
    return 0.0;
}

FUNCTION bool is_strong(u64 row, u64 k, TIES(READ)) {
    return columns[k] != row && !is_zero(values[k]) && modulus(values[k]) >= STRONG * largest[row];
}

FUNCTION bool is_returned(u64 row, u64 k, TIES(READ)) {
    double back = mirrored(row, columns[k], TIE_ARGUMENTS);
    return back > 0.0 && back >= STRONG * fmin(modulus(values[k]), largest[columns[k]]);
}

KERNEL find_largest(u64 rows, IN(u64) starts, IN(scalar) values, OUT(double) largest) {
    if (ITEM >= rows) return;
    double size = 0.0;
    for (u64 k = starts[ITEM]; k < starts[ITEM + 1]; k++) size = fmax(size, modulus(values[k]));
    largest[ITEM] = size;
}

KERNEL find_single(TIES(IN), OUT(u32) is_single) {
    u64 row = ITEM;
    if (row >= rows) return;
    bool is_tied = false;
    for (u64 k = starts[row]; k < starts[row + 1] && !is_tied; k++)
        is_tied = is_strong(row, k, TIE_ARGUMENTS) && is_returned(row, k, TIE_ARGUMENTS);
    is_single[row] = !is_tied;
}

// `steps` says how far before a member its parent lies, so that zeros are a forest of roots.
FUNCTION u32 root_of(GLOBAL u32 *steps, u32 member) {
    for (;;) {
        u32 step = peek(steps + member);
        if (step == 0) return member;
        u32 further = peek(steps + (member - step));
        if (further > 0) post(steps + member, step + further);
        member -= step + further;
    }
}

// A failed exchange means that another thread has joined two sets, so no thread waits for another.
KERNEL join_tied(TIES(IN), IN(u32) is_single, GLOBAL u32 *steps) {
    u64 row = ITEM;
    if (row >= rows) return;
    for (u64 k = starts[row]; k < starts[row + 1]; k++) {
        if (!is_strong(row, k, TIE_ARGUMENTS)) continue;
        u32 one = root_of(steps, (u32)row), other = root_of(steps, columns[k]);
        if (one == other || !(is_single[row] || is_single[columns[k]] || is_returned(row, k, TIE_ARGUMENTS))) continue;
        while (one != other) {
            u32 later = GREATER(one, other), earlier = LESSER(one, other);
            if (COMPARE_EXCHANGE(steps + later, 0u, later - earlier) == 0) break;
            one = root_of(steps, later), other = root_of(steps, earlier);
        }
    }
}

// The figure is the number of sets.
KERNEL find_roots(FIGURES, u64 members, GLOBAL u32 *steps, OUT(u32) roots) {
    double sets[1] = {0.0};
    EACH(member, members) {
        u32 root = root_of(steps, (u32)member);
        roots[member] = root;
        sets[0] += root == member ? 1.0 : 0.0;
    }
    REPORT(sets, 1);
}
