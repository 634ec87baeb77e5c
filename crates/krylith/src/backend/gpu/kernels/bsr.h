// Block CSR, as in cpu/sparse/bsr.rs: the pattern is that of nodes, and the values lie as in scalar CSR.

// A column that is left out.
#define DROPPED 0x7fffffffu
// The aggregate of a node that is in none.
#define NONE 0xffffffffu

// Where line `r` of the block at position `block`, in this node's row, starts among the values.
FUNCTION u64 line_at(GLOBAL const u64 *starts, u64 node, u64 block, u64 r, u64 height, u64 width) {
    u64 begin = starts[node], len = starts[node + 1] - begin;
    return (begin * height + r * len + (block - begin)) * width;
}

// The first position from `low` to `high` whose column is at least `column`; they rise.
FUNCTION u64 first_from(GLOBAL const u32 *columns, u64 low, u64 high, u64 column) {
    while (low < high) {
        u64 middle = (low + high) / 2;
        if (columns[middle] < column) low = middle + 1;
        else high = middle;
    }
    return low;
}

