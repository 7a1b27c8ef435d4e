// The least and greatest of (n, d) values in each node of a tree, as (2 n_leaves, d) arrays.
// A thread owns a node of the level that is `width` nodes wide, and the grid's rows share the
// columns. A block goes on upwards for as long as it owns both children; its size is a power of two.

#include "common.cuh"

constexpr int LEAF_SIZE = 16;

extern "C" __global__ void fill_ranges(
    int n, int d, const VALUE* values, int n_leaves, int width, VALUE empty,
    VALUE* lower, VALUE* upper
) {
    long long first = width + (long long)blockIdx.x * blockDim.x;
    for (int count = min(width, (int)blockDim.x); count; count /= 2, first /= 2) {
        const long long node = first + threadIdx.x;
        for (int c = blockIdx.y; c < d && (int)threadIdx.x < count; c += gridDim.y) {
            VALUE low = empty, high = -empty;
            if (node < n_leaves) {
                low = min(lower[2 * node * d + c], lower[(2 * node + 1) * d + c]);
                high = max(upper[2 * node * d + c], upper[(2 * node + 1) * d + c]);
            } else {
                const long long start = (node - n_leaves) * LEAF_SIZE;
                for (long long i = start; i < start + LEAF_SIZE && i < n; i++) {
                    const VALUE value = values[i * d + c];
                    low = i == start ? value : min(low, value);
                    high = i == start ? value : max(high, value);
                }
            }
            lower[node * d + c] = low, upper[node * d + c] = high;
            if (node == 1) lower[c] = empty, upper[c] = -empty;  // there is no node 0
        }
        __syncthreads();
    }
}
