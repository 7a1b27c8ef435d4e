// Cheapest matches read from (k, n) neighbour lists. A thread owns one position.

#include "common.cuh"
#include "rule.cuh"

// `least_weight` points at one value, or is null for 0.
extern "C" __global__ void scan(
    int k, int n, const int* positions, const double* distances, const int* rows,
    const int* groups, const int* components, const double* ranks, const double* weights,
    bool additive, const double* least_weight, double* bounds, int* matches, double* costs
) {
    const long long q = thread_number();
    if (q >= n) return;
    Rule rule{rows, groups, components, ranks, weights, additive};
    rule.load(q);
    int match = matches[q];
    double cost = costs[q];
    if (match < 0 || !rule.admits(match)) {
        const double known = cost, lightest = least_weight ? *least_weight : 0;
        const double unlisted = rule.price(distances[(k - 1LL) * n + q], lightest);
        match = -1, cost = INF;
        // A lower bound at the end of the list says that the list has nothing more to settle.
        for (long long slot = 0; slot < k && (known < unlisted || known == 0); slot++) {
            const int r = positions[slot * n + q];
            const double distance = distances[slot * n + q];
            if (r < 0 || rule.price(distance, lightest) > cost) break;
            if (!rule.admits(r)) continue;
            const double offer = rule.price(distance, weights ? weights[r] : 0);
            if (offer < cost || (offer == cost && match >= 0 && rows[r] < rows[match])) {
                match = r, cost = offer;
            }
            if (!weights) break;
        }
        const bool settled = match >= 0 && (!weights || cost < unlisted);
        matches[q] = settled ? match : -1;
        costs[q] = settled ? cost : fmax(known, unlisted);
    }
    if (bounds) lower_bound(bounds + rule.component, cost);
}

// A launch of its own, because it needs the bounds that every thread above has lowered.
extern "C" __global__ void mark_open(
    int n, const int* components, const double* bounds, const int* matches, const double* costs,
    bool* open
) {
    const long long q = thread_number();
    if (q >= n) return;
    open[q] = matches[q] < 0 && costs[q] < INF && (!bounds || costs[q] <= bounds[components[q]]);
}
