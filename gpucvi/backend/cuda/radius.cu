// Sums over the points within a radius. A thread owns one position, and adds in position order.

#include "common.cuh"
#include "query.cuh"

// With `weighed`, the rate is -1 / width. `totals` holds each node's sum of `weights`, or is null.
extern "C" __global__ void sum_within(
    int n, int d, int n_leaves,
    const REAL* __restrict__ points, const REAL* __restrict__ lower, const REAL* __restrict__ upper,
    double radius, bool weighed, double rate, const double* weights, const double* totals,
    double* sums
) {
    const long long q = thread_number();
    if (q >= n) return;
    const Query query(points, q, d);
    const auto weigh = [=](double distance) {
        return weighed ? exp((MANHATTAN ? distance * distance : distance) * rate) : 1.0;
    };

    double sum = 0;
    int node = 1;
    for (long long first = 0, span = (long long)n_leaves * LEAF_SIZE; first < n;) {
        const long long end = min(first + span, (long long)n);
        const double near = query.gap(lower, upper, node);
        if (near <= radius) {
            const double far = query.reach(lower, upper, node);
            // Taking the query's own weight from a total could cancel the others'.
            const bool inside = first <= q && q < end;
            if (far <= (weighed ? near : radius) && !(weights && inside)) {  // all weigh the same
                sum += (weights ? totals[node] : end - first - inside) * weigh(near);
            } else if (node < n_leaves) {
                node *= 2, span /= 2;
                continue;
            } else {
#pragma unroll 1
                for (long long r = first; r < end; r++) {
                    const double distance = query.distance(points, r);
                    if (distance > radius || r == q) continue;
                    sum += (weights ? weights[r] : 1) * weigh(distance);
                }
            }
        }
        // On to the largest node that starts where this one ends.
        const int up = __ffs(node + 1) - 1;
        node = (node + 1) >> up, first = end, span <<= up;
    }
    sums[q] = sum;
}
