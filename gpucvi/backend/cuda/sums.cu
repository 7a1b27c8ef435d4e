// Sums of the rows of X, which is (n, d), by cluster and in the order of the CPU kernels.

#include "common.cuh"

constexpr int AT_ONCE = 4;  // rows whose reads are in flight together

// parts is (blocks, k, d + 2). A row leaves its cluster in `before`, which may be null, and joins
// that in `labels`. A warp owns 32 columns of one block of rows, for the labels whose low bits are
// its row of the grid, and looks at 32 labels at a time. So one thread owns each entry: additions
// are atomic only so that it need not wait for them.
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
        if (c >= d) return c == d ? weight : (weight > 0) - (weight < 0);
        return weight * (X[row * d + c] - origins[label * d + c]);
    };
    const auto add = [=](int label, double value) {
        if (c < d + 2) atomicAdd(parts + (part * k + label) * (d + 2) + c, value);
    };
    const auto own = [](int label) { return (label & (gridDim.y - 1)) == blockIdx.y ? label : -1; };

    for (long long first = part * block; first < end; first += 32) {
        const long long seen = min(first + lane, end - 1);
        const int from = own(before ? before[seen] : -1), to = own(labels[seen]);
        unsigned movers = __ballot_sync(WHOLE_WARP, first + lane < end && from != to);
        while (movers) {
            int left[AT_ONCE], joined[AT_ONCE];
            double taken[AT_ONCE], given[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++, movers &= movers - 1) {
                const int mover = __ffs(movers) - 1;
                left[i] = movers && before ? __shfl_sync(WHOLE_WARP, from, mover) : -1;
                joined[i] = movers ? __shfl_sync(WHOLE_WARP, to, mover) : -1;
                if (left[i] >= 0) taken[i] = term(first + mover, left[i], -1);
                if (joined[i] >= 0) given[i] = term(first + mover, joined[i], 1);
            }
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                if (left[i] >= 0) add(left[i], taken[i]);
                if (joined[i] >= 0) add(joined[i], given[i]);
            }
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
