// X is (n, d) and centres is (k, d). The order of every sum is that of the CPU kernels.

#include "common.cuh"

constexpr int LANES = 16;

__device__ inline REAL cost_of(const REAL* x, const REAL* centre, int d) {
    if (!WIDE) {
        REAL sum = 0;
        for (int c = 0; c < d; c++) sum = fma(x[c] - centre[c], x[c] - centre[c], sum);
        return sum;
    }
    REAL sums[LANES] = {};
    for (int counted = 0; counted < d; counted += LANES) {
        const int first = min(counted, d - LANES);
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            const REAL side = x[first + lane] - centre[first + lane];
            if (first + lane >= counted) sums[lane] = fma(side, side, sums[lane]);
        }
    }
#pragma unroll
    for (int half = LANES / 2; half > 0; half /= 2) {
#pragma unroll
        for (int lane = 0; lane < half; lane++) sums[lane] += sums[lane + half];
    }
    return sums[0];
}

// One thread a row. capped is (k, n); closest may be null.
extern "C" __global__ void measure(long long n, int k, int d, const REAL* X, const REAL* centres,
                                   const REAL* closest, REAL* capped) {
    const long long row = thread_number();
    if (row >= n) return;
    for (long long j = 0; j < k; j++) {
        const REAL cost = cost_of(X + row * d, centres + j * d, d);
        capped[j * n + row] = closest ? min(cost, closest[row]) : cost;
    }
}

// One thread a row. values gets the costs or, with travel, holds the margins.
extern "C" __global__ void assign(long long n, int k, int d, const REAL* X, const REAL* centres,
                                  const double* travel, double slack, int* labels, double* values) {
    const long long row = thread_number();
    if (row >= n || (travel && values[row] > travel[max(labels[row], 0)])) return;
    double best = INF, second = INF;
    int winner = 0;
    for (int j = 0; j < k; j++) {
        const double cost = cost_of(X + row * d, centres + (long long)j * d, d);
        if (cost < best) winner = j;
        second = min(second, max(best, cost));
        best = min(best, cost);
    }
    labels[row] = winner;
    values[row] =
        travel ? sqrt(second) * (1 - slack) - sqrt(best) * (1 + slack) + travel[winner] : best;
}

// parts is (blocks, k, d + 2), and one thread owns one of its columns in one block of rows. A row
// leaves its cluster in `before`, which may be null, and joins that in `labels`.
extern "C" __global__ void add_rows(long long n, int k, int d, int block, const REAL* X,
                                    const double* weights, const int* before, const int* labels,
                                    const double* origins, double* parts) {
    const long long part = thread_number() / (d + 2), c = thread_number() % (d + 2);
    for (long long row = part * block; row < min(n, (part + 1) * block); row++) {
        const int from = before ? before[row] : -1, to = labels[row];
        if (from == to) continue;
        for (int sign = -1; sign <= 1; sign += 2) {
            const long long label = sign < 0 ? from : to;
            if (label < 0) continue;
            const double weight = sign * (weights ? weights[row] : 1.0);
            double term = c == d ? weight : (weight > 0) - (weight < 0);
            if (c < d) term = weight * (X[row * d + c] - origins[label * d + c]);
            parts[(part * k + label) * (d + 2) + c] += term;
        }
    }
}

// One thread adds one entry over all blocks.
extern "C" __global__ void add_parts(long long size, long long n_parts, const double* parts,
                                     double* sums) {
    const long long entry = thread_number();
    if (entry >= size) return;
    double sum = 0;
    for (long long part = 0; part < n_parts; part++) sum += parts[part * size + entry];
    sums[entry] = sum;
}
