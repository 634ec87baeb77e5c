// The analysis of a triangle, and its storage in the order of its levels.

// As `Form::needs` in backend/triangle.rs.
FUNCTION bool needs(u64 rows, u64 upper, u64 known_start, u64 known_end, u64 row, u64 column) {
    return (known_start <= column && column < known_end) || (upper ? row < column && column < rows : column < row);
}

FUNCTION void raise_to(GLOBAL u32 *greatest, u32 value) {
    if (peek(greatest) < value) ATOMIC_MAX(greatest, value);
}

// A row's key is twice its level, from 1, plus 1 if it is long; until that is known it is 0. `summary` has
// the ticket counter, the greatest level, the greatest length and the mark of a stall. After a stall, another
// launch with the same keys finds at least one more level.
KERNEL find_levels(u64 rows, u64 upper, u64 known_start, u64 known_end, IN(u64) starts, IN(u32) columns,
                   GLOBAL u32 *keys, OUT(u32) lens, GLOBAL u32 *summary, u64 patience) {
    SHARED u32 ticket, finished, verdict;
    u64 turn = (u64)take_ticket(summary, &ticket, &finished) * GROUP + THREAD, row = upper ? rows - 1 - turn : turn;
    u64 k = 0, end = 0, polls = 0;
    if (turn < rows) k = starts[row], end = starts[row + 1];
    u32 level = 0, len = 0;
    bool working = true;
    do {
        if (working) {
            for (; k < end; k++) {
                u64 column = columns[k];
                if (!needs(rows, upper, known_start, known_end, row, column)) continue;
                u32 key = column < rows ? peek(keys + column) : 1;
                if (key == 0) break;
                level = GREATER(level, key / 2);
                len++;
            }
            working = k < end;
            if (!working && turn < rows) {
                post(keys + row, 2 * (level + 1) + (len > SHORT_ROW));
                lens[row] = len;
                raise_to(summary + 1, level + 1);
                raise_to(summary + 2, len + 1);
            }
            if (!working) ATOMIC_ADD(&finished, 1u);
        }
        BARRIER();
    } while (!leaves(&finished, &verdict, &polls, patience, summary + 3));
}

// A set is the work of a warp: one long row, or short ones that follow each other.
FUNCTION bool opens_set(GLOBAL const u32 *sorted_keys, u64 place, u64 warp) {
    return place % warp == 0 || sorted_keys[place] % 2 || sorted_keys[place - 1] % 2;
}

// Notes each row's place in the sorted order, and the counts from which scans make offsets.
KERNEL place_rows(u64 rows, u64 warp, IN(u32) sorted_keys, IN(u64) origins, IN(u32) lens, OUT(u32) order,
                  OUT(u32) places, OUT(u64) starts, OUT(u64) set_numbers) {
    u64 place = ITEM;
    if (place >= rows) return;
    order[place] = (u32)origins[place];
    places[origins[place]] = (u32)place;
    starts[place] = lens[origins[place]];
    set_numbers[place] = opens_set(sorted_keys, place, warp);
}

// The last place of each level gives the start of the next.
KERNEL list_levels(u64 rows, IN(u32) sorted_keys, OUT(u32) level_starts) {
    u64 place = ITEM;
    if (place >= rows) return;
    u32 level = sorted_keys[place] / 2;
    if (place + 1 == rows || sorted_keys[place + 1] / 2 != level) level_starts[level] = (u32)place + 1;
}

KERNEL list_sets(u64 rows, IN(u64) set_numbers, OUT(u32) set_starts) {
    u64 place = ITEM;
    if (place == rows || (place < rows && set_numbers[place] != set_numbers[place + 1]))
        set_starts[set_numbers[place]] = (u32)place;
}

// Copies a row's entries, nearest dependency last, and its diagonal entry unless `diagonal` is absent. A
// value has `words` 32-bit words, and each of its real parts `part_words`. With `needed`, it also stores the
// columns as places. `faults` gets the complement of the first row with a missing, and with a zero diagonal.
KERNEL pack_rows(u64 rows, u64 upper, u64 known_start, u64 known_end, IN(u64) starts, IN(u32) columns, IN(u32) values,
                 u64 words, u64 part_words, IN(u32) places, IN(u64) packed_starts, OUT(u32) needed, OUT(u32) packed,
                 OUT(u32) diagonal, GLOBAL u32 *faults) {
    u64 row = ITEM;
    if (row >= rows) return;
    u64 place = places[row], to = packed_starts[place], begin = starts[row], end = starts[row + 1];
    u32 found = 0, magnitude = 0;
    for (u64 turn = begin; turn < end; turn++) {
        u64 k = upper ? end - 1 - (turn - begin) : turn, column = columns[k];
        if (needs(rows, upper, known_start, known_end, row, column)) {
            if (needed) needed[to] = column < rows ? places[column] : (u32)column;
            for (u64 word = 0; word < words; word++) packed[to * words + word] = values[k * words + word];
            to++;
        } else if (column == row && diagonal) {
            found = 1;
            for (u64 word = 0; word < words; word++) {
                u32 bits = diagonal[place * words + word] = values[k * words + word];
                magnitude |= word % part_words == part_words - 1 ? bits << 1 : bits;
            }
        }
    }
    if (diagonal && magnitude == 0) raise_to(faults + found, ~(u32)row);
}

// A group's gate is a place that is solved a level before the group's first row can begin. Until then one
// thread polls for the group: the polls of all resident groups would slow the few that can work.
KERNEL find_gates(u64 groups, u64 rows, u64 warp, IN(u32) set_starts, IN(u64) starts, IN(u32) needed, OUT(u32) gates) {
    if (ITEM >= groups) return;
    u32 first = set_starts[ITEM * (GROUP / warp)], earliest = NO_PLACE, gate = NO_PLACE;
    for (u64 k = starts[first]; k < starts[first + 1]; k++) earliest = LESSER(earliest, needed[k]);
    if (earliest < rows)
        for (u64 k = starts[earliest]; k < starts[earliest + 1]; k++)
            if (needed[k] < rows && (gate == NO_PLACE || needed[k] > gate)) gate = needed[k];
    gates[ITEM] = gate;
}
