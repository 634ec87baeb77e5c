// The pattern of a product of sparse matrices. Each row's columns are gathered in a hash table of its own. The
// threads race for its slots, but the set that they leave is always the same.

// The slots that each row needs. The figure is a lower bound of the product's entries.
KERNEL size_tables(FIGURES, u64 rows, u64 width, IN(u64) left_starts, IN(u32) left_columns, IN(u64) right_starts,
                   OUT(u64) slots) {
    double least[1] = {0.0};
    EACH(row, rows) {
        u64 terms = 0, longest = 0;
        for (u64 k = left_starts[row]; k < left_starts[row + 1]; k++) {
            u64 len = right_starts[left_columns[k] + 1] - right_starts[left_columns[k]];
            terms += len;
            longest = GREATER(longest, len);
        }
        terms = LESSER(terms, width);
        slots[row] = terms + terms / 2;
        least[0] += (double)longest;
    }
    REPORT(least, 1);
}

// A thread takes an entry of the left factor. A slot holds a column over `divisor`, plus 1.
KERNEL insert_columns(u64 entries, u64 rows, u64 divisor, IN(u64) left_starts, IN(u32) left_columns,
                      IN(u64) right_starts, IN(u32) right_columns, IN(u64) table_starts, GLOBAL u32 *tables,
                      GLOBAL u64 *counts) {
    if (ITEM >= entries) return;
    u64 row = row_holding(left_starts, rows, ITEM), size = table_starts[row + 1] - table_starts[row], added = 0;
    GLOBAL u32 *table = tables + table_starts[row];
    for (u64 k = right_starts[left_columns[ITEM]]; k < right_starts[left_columns[ITEM] + 1]; k++) {
        u32 key = right_columns[k] / (u32)divisor + 1;
        for (u64 slot = (u64)(key * 0x9e3779b1u) * size >> 32;; slot = slot + 1 == size ? 0 : slot + 1) {
            u32 found = peek(table + slot);
            if (found == 0) found = COMPARE_EXCHANGE(table + slot, 0u, key);
            added += found == 0;
            if (found == 0 || found == key) break;
        }
    }
    if (added > 0) ATOMIC_ADD_LONG(counts + row, added);
}

KERNEL collect_columns(u64 rows, IN(u64) table_starts, IN(u32) tables, IN(u64) starts, OUT(u32) columns) {
    if (ITEM >= rows) return;
    u64 to = starts[ITEM];
    for (u64 slot = table_starts[ITEM]; slot < table_starts[ITEM + 1]; slot++)
        if (tables[slot] != 0) columns[to++] = tables[slot] - 1;
}

KERNEL find_longest_row(FIGURES, u64 rows, IN(u64) starts) {
    double longest[1] = {0.0};
    EACH(row, rows) longest[0] = fmax(longest[0], (double)(starts[row + 1] - starts[row]));
    REPORT(longest, 1);
}

// A thread takes an entry of the left factor, if its row is longer than `longest`. Without `blocks` it counts that
// entry's terms into `offsets`. With them, those have been scanned, and it lists for each term the position in the
// product that it adds to, and its own.
KERNEL list_terms(u64 entries, u64 rows, u64 longest, IN(u64) left_starts, IN(u32) left_columns, IN(u64) right_starts,
                  IN(u32) right_columns, IN(u64) starts, IN(u32) columns, OUT(u64) offsets, OUT(u32) blocks,
                  OUT(u64) sources) {
    if (ITEM >= entries) return;
    u64 row = row_holding(left_starts, rows, ITEM), begin = right_starts[left_columns[ITEM]];
    u64 len = right_starts[left_columns[ITEM] + 1] - begin;
    if (left_starts[row + 1] - left_starts[row] <= longest) return;
    if (!blocks) offsets[ITEM] = len;
    for (u64 k = 0; k < len && blocks; k++) {
        blocks[offsets[ITEM] + k] = (u32)first_from(columns, starts[row], starts[row + 1], right_columns[begin + k]);
        sources[offsets[ITEM] + k] = ITEM;
    }
}
