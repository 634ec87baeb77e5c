// Groups nodes into aggregates; see `Labelling` in backend/coarsening.rs. A label is a root's global number plus 1.

#define FREE 0
#define LABEL_BITS 44

// The variants of `Claim`, and then a node with its strongest free neighbour.
#define NEIGHBOURHOOD 0
#define REMAINDER 1
#define PAIR 2

// A node's part in the rounds of one claim.
#define OPEN 0
#define RETIRED 1
#define WON 2

#define TIES(in)                                                                                      \
    u64 nodes, u64 first, in(u64) starts, in(u32) columns, in(float) weights, in(float) thresholds, \
        in(double) absolute, in(u64) labels
#define TIE_ARGUMENTS nodes, first, starts, columns, weights, thresholds, absolute, labels
#define READ(type) GLOBAL const type *

// Whether a strong entry would also be strong in its column's row.
FUNCTION bool is_tied(u64 node, u64 k, TIES(READ)) {
    double unit = absolute[node] / (double)thresholds[node];
    return weights[k] >= thresholds[node] && (double)weights[k] * unit >= absolute[columns[k]];
}

// The entry of the strongest free neighbour on this rank, or the row's end.
FUNCTION u64 partner_of(u64 node, TIES(READ)) {
    u64 end = starts[node + 1], best = end;
    for (u64 k = starts[node]; k < end; k++) {
        bool is_open = weights[k] >= thresholds[node] && columns[k] < nodes && labels[columns[k]] == FREE;
        if (is_open && (best == end || weights[k] >= weights[best])) best = k;
    }
    return best;
}

FUNCTION bool may_bid(u64 claim, double least_share, u64 node, TIES(READ)) {
    if (labels[node] != FREE) return false;
    u64 tied = 0, open = 0;
    for (u64 k = starts[node]; k < starts[node + 1]; k++) {
        if (claim == PAIR) {
            if (weights[k] >= thresholds[node] && absolute[columns[k]] < INFINITE) return true;
        } else if (is_tied(node, k, TIE_ARGUMENTS)) {
            tied++;
            open += labels[columns[k]] == FREE;
        }
    }
    return open > 0 && (claim == NEIGHBOURHOOD ? open == tied : (double)open >= least_share * (double)tied);
}

FUNCTION bool is_claimed(u64 claim, u64 node, u64 k, u64 partner, TIES(READ)) {
    return claim == PAIR ? k == partner : is_tied(node, k, TIE_ARGUMENTS) && labels[columns[k]] == FREE;
}

// Longer rows bid higher, by powers of two: the vertices of quadratic elements make better roots than their edges. Then
// every third node does, so that aggregates along a line are as even as those that are chosen in order. The rest is random.
FUNCTION u64 bid_of(u64 node, u64 first, READ(u64) starts) {
    u64 label = first + node + 1, length = starts[node + 1] - starts[node];
    u64 rank = 63 - LEADING_ZEROS(length | 1);
    return rank << 59 | (u64)(label % 3 == 2) << 58 | hash(0, label) >> (LABEL_BITS + 6) << LABEL_BITS | label;
}

KERNEL place_bids(u64 claim, double least_share, TIES(IN), OUT(u32) states, GLOBAL u64 *bids, GLOBAL u32 *has_bid) {
    u64 node = ITEM;
    if (node >= nodes || states[node] != OPEN) return;
    if (!may_bid(claim, least_share, node, TIE_ARGUMENTS)) {
        states[node] = RETIRED;
        return;
    }
    u64 bid = bid_of(node, first, starts), partner = claim == PAIR ? partner_of(node, TIE_ARGUMENTS) : 0;
    for (u64 k = starts[node]; k < starts[node + 1]; k++)
        if (is_claimed(claim, node, k, partner, TIE_ARGUMENTS)) ATOMIC_MAX_LONG(bids + columns[k], bid);
    ATOMIC_MAX_LONG(bids + node, bid);
    if (peek(has_bid) == 0) post(has_bid, 1u);
}

KERNEL find_winners(u64 claim, TIES(IN), IN(u64) bids, OUT(u32) states) {
    u64 node = ITEM;
    if (node >= nodes || states[node] != OPEN) return;
    u64 bid = bid_of(node, first, starts), partner = claim == PAIR ? partner_of(node, TIE_ARGUMENTS) : 0;
    bool wins = bids[node] == bid;
    for (u64 k = starts[node]; k < starts[node + 1] && wins; k++)
        wins = !is_claimed(claim, node, k, partner, TIE_ARGUMENTS) || bids[columns[k]] == bid;
    if (wins) states[node] = WON;
}

// Labels the owned and ghost nodes whose best bidder has won on this rank, and withdraws all bids.
KERNEL award_nodes(u64 members, u64 nodes, u64 first, IN(u32) states, OUT(u64) bids, OUT(u64) labels) {
    if (ITEM >= members || bids[ITEM] == 0) return;
    u64 label = bids[ITEM] & (((u64)1 << LABEL_BITS) - 1), root = label - 1 - first;
    if (root < nodes && states[root] == WON) labels[ITEM] = label;
    bids[ITEM] = 0;
}

// Each free node joins the aggregate that it depends on most.
KERNEL attach_nodes(u64 members, TIES(IN), OUT(u64) next) {
    u64 node = ITEM;
    if (node >= members) return;
    u64 label = labels[node];
    if (node < nodes && label == FREE) {
        float strongest = 0.0f;
        for (u64 k = starts[node]; k < starts[node + 1]; k++)
            if (weights[k] >= thresholds[node] && weights[k] > strongest && labels[columns[k]] != FREE)
                strongest = weights[k], label = labels[columns[k]];
    }
    next[node] = label;
}

// Counts the owned nodes that are roots, and the nodes whose roots other ranks own.
KERNEL count_roots(u64 members, u64 nodes, u64 first, IN(u64) labels, OUT(u64) own, OUT(u64) foreign) {
    if (ITEM < nodes) own[ITEM] = labels[ITEM] == first + ITEM + 1;
    if (ITEM < members) foreign[ITEM] = labels[ITEM] != FREE && labels[ITEM] - 1 - first >= nodes;
}

// Those counts have been scanned.
KERNEL list_roots(u64 members, u64 nodes, IN(u64) labels, IN(u64) own, IN(u64) foreign, OUT(u32) ordinals,
                  OUT(u64) foreign_roots) {
    if (ITEM < nodes) ordinals[ITEM] = own[ITEM + 1] > own[ITEM] ? (u32)own[ITEM + 1] : 0;
    if (ITEM < members && foreign[ITEM + 1] > foreign[ITEM]) foreign_roots[foreign[ITEM]] = labels[ITEM] - 1;
}

// The `count` foreign roots rise.
KERNEL number_nodes(u64 members, u64 nodes, u64 first, IN(u64) labels, IN(u32) ordinals, u64 first_number, u64 count,
                    IN(u64) foreign_roots, IN(u32) foreign_numbers, OUT(u32) aggregates) {
    if (ITEM >= members) return;
    u64 root = labels[ITEM] - 1;
    if (labels[ITEM] == FREE) aggregates[ITEM] = NONE;
    else if (root - first < nodes) aggregates[ITEM] = (u32)first_number + ordinals[root - first] - 1;
    else aggregates[ITEM] = foreign_numbers[row_holding(foreign_roots, count, root)];
}
