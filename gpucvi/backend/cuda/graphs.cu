// Passes over neighbour lists: near and the values of its edges are (n, k). An entry that names its
// own row is no edge.

#include "common.cuh"

// A thread owns one edge, so the threads of a row read its list together.
extern "C" __global__ void weigh_shared(
    int n, int k, const int* near, const unsigned short* table, unsigned short* weights
) {
    const long long edge = thread_number(), row = edge / k;
    if (row >= n) return;
    const long long other = near[edge];
    int count = 1;
    for (int step = 0; step < k && other != row; step++) {
        const int member = near[other * k + step];
        bool inside = member == row;
        for (int slot = 0; slot < k; slot++) inside |= near[row * k + slot] == member;
        count += inside && member != other;
    }
    weights[edge] = other != row ? table[count] : 0;
}

// A thread owns one row, here and below.
extern "C" __global__ void higher_neighbors(
    int n, int k, const int* near, const unsigned short* weights, const int* heights, int percent,
    int* found
) {
    const long long row = thread_number();
    if (row >= n) return;
    int best = row, most = 0, heaviest = 0;
    for (long long edge = row * k; edge < row * k + k; edge++) {
        const int weight = weights[edge];
        if (weight > most && heights[near[edge]] > heights[row]) best = near[edge], most = weight;
        heaviest = max(heaviest, weight);
    }
    found[row] = 100 * most >= percent * heaviest ? best : row;
}

__device__ inline int pull(
    int label, int k, const int* list, const unsigned short* weights, const int* labels
) {
    int sum = 0;
    for (int slot = 0; slot < k; slot++) sum += labels[list[slot]] == label ? weights[slot] : 0;
    return sum;
}

extern "C" __global__ void heaviest_labels(
    int n, int k, const int* near, const unsigned short* weights, const int* labels, int* found
) {
    const long long row = thread_number();
    if (row >= n) return;
    near += row * k, weights += row * k;
    int best = labels[row], most = pull(best, k, near, weights, labels);
    for (int slot = 0; slot < k; slot++) {
        const int label = labels[near[slot]];
        const int sum = label == best ? 0 : pull(label, k, near, weights, labels);
        if (sum > most) best = label, most = sum;
    }
    found[row] = best;
}

__device__ inline void lower_key(long long* held, long long key) {
    if (key < current(held)) atomicMin(held, key);
}

// Costs and cores are the bits of floats that are not negative, which are ordered as those are.
extern "C" __global__ void cheapest_edges(
    int n, int k, const int* near, const int* costs, const int* cores, const int* names,
    const int* components, bool* is_open, long long* keys
) {
    const long long row = thread_number();
    if (row >= n || !is_open[row]) return;
    const int own = components[row];
    bool leaves = false;
    for (long long edge = row * k; edge < row * k + k; edge++) {
        const int other = near[edge];
        if (components[other] == own) continue;
        const long long cost = max(costs[edge], max(cores[row], cores[other]));
        const long long key = cost << 32 | (edge + (names[row] - row) * k);
        lower_key(keys + own, key);
        lower_key(keys + components[other], key);
        leaves = true;
    }
    is_open[row] = leaves;
}
