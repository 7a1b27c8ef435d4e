// The tree search. A thread owns one query, and one column of the (k, n_queries) results.
// Queries ascend, so a warp's lie close together and walk much the same nodes.

#include "common.cuh"
#include "rule.cuh"
#include "query.cuh"
#include "best.cuh"

extern "C" __global__ void search(
    int n, int d, int n_leaves,
    const REAL* __restrict__ points, const int* __restrict__ rows,
    const REAL* __restrict__ lower, const REAL* __restrict__ upper,
    const int* __restrict__ first_rows,
    const REAL* __restrict__ source, bool skip_self, int n_queries, const int* queries,
    const int* groups, const int* components, const double* ranks, const double* weights,
    bool additive,
    const int* least_group, const int* last_group,
    const int* least_component, const int* last_component,
    const double* least_rank, const double* least_weight,
    double* bounds, int k, int* positions, double* costs
) {
    const long long i = thread_number();
    if (i >= n_queries) return;
    // Known to be null, the rule's parts cost a plain search neither code nor registers.
    if (!RULED) groups = components = nullptr, ranks = weights = nullptr, bounds = nullptr;

    const int q = queries[i], self = skip_self ? q : -1;
    const Query query(source, q, d);
    Rule rule{rows, groups, components, ranks, weights, additive};
    rule.load(q);
    Best best(k, rows, positions + i, costs + i, n_queries);

    // Return the gap to a node, or infinity if it holds nothing that the rule admits and that beats
    // the worst match. Its lowest row breaks ties, which keeps a search among equal points short.
    const auto appraise = [&](int node) {
        const int row = first_rows[node], own = rule.component;
        if (groups && (rule.group < least_group[node] || rule.group > last_group[node])) return INF;
        if (components && least_component[node] == own && last_component[node] == own) return INF;
        if (ranks && !before(least_rank[node], row, rule.rank, rule.row)) return INF;
        const double gap = query.gap(lower, upper, node);
        const double cost = weights ? rule.price(gap, least_weight[node]) : gap;
        return before(cost, row, best.worst_cost(), best.worst_row()) ? gap : INF;
    };

    // A match is dropped only for a bound below its cost, and the bound itself stays in reach, so
    // whatever the other threads' timing, a query at its component's final bound gets its match.
    const auto share_bound = [&] {
#if SLOTS == 1
        if (!bounds) return;
        double* const shared = bounds + rule.component;
        const double bound = current(shared), cost = best.worst_cost();
        if (bound < cost) best.reset(bound);
        else if (cost < bound && best.worst_row() != NO_ROW) lower_bound(shared, cost);
#endif
    };

    // The heap layout needs no stack: bit j of `pending` says that the sibling of the node's j-th
    // ancestor is still to be seen.
    int node = 1;
    unsigned pending = 0;
    const auto go_back = [&] {
        while (pending) {
            const int up = __ffs(pending) - 1;
            node = (node >> up) ^ 1, pending = (pending >> up) ^ 1;
            if (appraise(node) < INF) return;
        }
        node = 0;
    };

    share_bound();
    while (node) {
        // An inner loop, so that a warp's threads go through their leaves together.
        while (node && node < n_leaves) {
            const double left = appraise(2 * node), right = appraise(2 * node + 1);
            if (left == INF && right == INF) {
                go_back();
            } else {
                pending = pending << 1 | (left < INF && right < INF);
                node *= 2;
                node += before(right, first_rows[node + 1], left, first_rows[node]);
            }
        }
        if (!node) break;
        const int first = (node - n_leaves) * LEAF_SIZE, end = first + min(n - first, LEAF_SIZE);
#pragma unroll 1
        for (int r = first; r < end; r++) {
            if (r == self || !rule.admits(r)) continue;
            double cost = query.distance(points, r);
            if (weights) cost = rule.price(cost, weights[r]);
            if (before(cost, rows[r], best.worst_cost(), best.worst_row())) {
                best.insert(cost, rows[r], r);
            }
        }
        share_bound();
        go_back();
    }
    best.finish();
}
