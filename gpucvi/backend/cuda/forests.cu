// Forests of n points. A thread owns one point.

#include "common.cuh"
#include "rule.cuh"

// Go up to `hops` parents up, and note the longest step on the way if `steps` is given.
extern "C" __global__ void climb(
    int n, int hops, const int* parents, const double* steps, int* ancestors, double* longest
) {
    const long long i = thread_number();
    if (i >= n) return;
    int point = i;
    double step = 0;
    for (int hop = 0; hop < hops && parents[point] != point; hop++) {
        if (steps) step = fmax(step, steps[point]);
        point = parents[point];
    }
    ancestors[i] = point;
    if (steps) longest[i] = step;
}

// An edge's key is too wide for one atomic, so three launches settle a part each: the cost, then
// the rows at its ends among the cheapest edges, then the position that has both.
extern "C" __global__ void narrow_exits(
    int part, int n, const int* matches, const double* costs, const int* rows,
    const int* components, double* lowest, long long* first_ends, unsigned* exits
) {
    const long long q = thread_number();
    if (q >= n || matches[q] < 0) return;
    const int component = components[q];
    if (part == 0) {
        lower_bound(lowest + component, costs[q]);
    } else if (costs[q] == lowest[component]) {
        const int a = rows[q], b = rows[matches[q]];
        const long long ends = (long long)min(a, b) << 32 | max(a, b);
        const long long held = current(first_ends + component);
        if (part == 1 && ends < held) atomicMin(first_ends + component, ends);
        if (part == 2 && ends == held) atomicMin(exits + component, (unsigned)q);
    }
}
