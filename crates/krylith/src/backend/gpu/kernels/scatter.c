KERNEL scatter_sums(u64 len, u64 columns, IN(scalar) sums, IN(u32) rows, u64 how, IN(scalar) x, IN(scalar) b,
                    IN(scalar) weights, OUT(scalar) y) {
    u64 k = row_of(ITEM, columns), column = ITEM - k * columns;
    if (k < len) finish_item(how, rows[k], rows[k] * columns + column, sums[ITEM], x, b, weights, y);
}
