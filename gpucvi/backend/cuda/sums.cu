// Sums of the rows of X, which is (n, d), by cluster and in the order of the CPU kernels.

#include "common.cuh"

constexpr int AT_ONCE = 8;  // rows whose reads are in flight together

// parts is (blocks, k, d + 2). A warp owns 32 of its columns in one block of rows, and looks at 32
// labels at a time. A row leaves its cluster in `before`, which may be null, and joins that in
// `labels`. One thread owns each entry: additions are atomic only so that it need not wait for them.
extern "C" __global__ void add_rows(
    long long n, int k, int d, int block, const REAL* __restrict__ X,
    const double* __restrict__ weights, const int* __restrict__ before,
    const int* __restrict__ labels, const double* __restrict__ origins, double* parts
) {
    const long long width = (d + 2 + 31) / 32 * 32, part = thread_number() / width;
    const int c = thread_number() % width, lane = c % 32;
    const long long end = min(n, (part + 1) * block);
    const auto term = [=](long long row, long long label, int sign) {
        const double weight = sign * (weights ? weights[row] : 1.0);
        if (c >= d || label < 0) return c == d ? weight : (weight > 0) - (weight < 0);
        return weight * (X[row * d + c] - origins[label * d + c]);
    };
    const auto add = [=](int label, double value) {
        if (label >= 0 && c < d + 2) atomicAdd(parts + (part * k + label) * (d + 2) + c, value);
    };

    for (long long first = part * block; first < end; first += 32) {
        const long long own = min(first + lane, end - 1);
        const bool moves = first + lane < end && labels[own] != (before ? before[own] : -1);
        for (unsigned movers = __ballot_sync(WHOLE_WARP, moves); movers;) {
            int from[AT_ONCE], to[AT_ONCE];
            double taken[AT_ONCE], given[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++, movers &= movers - 1) {
                const long long row = first + max(__ffs(movers) - 1, 0);
                from[i] = movers && before ? before[row] : -1, to[i] = movers ? labels[row] : -1;
                taken[i] = term(row, from[i], -1), given[i] = term(row, to[i], 1);
            }
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) add(from[i], taken[i]), add(to[i], given[i]);
        }
    }
}

// One thread adds one entry over all blocks.
extern "C" __global__ void add_parts(
    long long size, long long n_parts, const double* __restrict__ parts, double* sums
) {
    const long long entry = thread_number();
    if (entry >= size) return;
    double sum = 0;
#pragma unroll 32
    for (long long part = 0; part < n_parts; part++) sum += parts[part * size + entry];
    sums[entry] = sum;
}
