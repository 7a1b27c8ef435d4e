// Counts over (k, n) neighbour lists. A thread owns one list.

#include "common.cuh"

extern "C" __global__ void count(
    int k, int n, const int* positions, const VALUE* values, const VALUE* own, bool greater,
    int* counts
) {
    const long long i = thread_number();
    if (i >= n) return;
    const VALUE mine = own[i];
    int tally = 0;
    for (long long slot = 0; slot < k; slot++) {
        const int r = positions[slot * n + i];
        if (r >= 0) tally += greater ? values[r] > mine : values[r] != mine;
    }
    counts[i] = tally;
}
