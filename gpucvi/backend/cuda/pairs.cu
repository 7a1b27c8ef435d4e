// Distances from some queries to all points, reduced by slot without ever being stored.

#include "pairs.cuh"

constexpr int QUERIES = 16 / sizeof(REAL);  // as many as one load fetches
constexpr int LINES = 256;  // a line is one column of one panel

struct __align__(16) Bundle {
    REAL values[QUERIES];
};

// One thread owns QUERIES neighbouring queries, and keeps their distances to a panel in registers.
// The block streams the points through shared memory, where all its threads read the same address.
// Column x of the grid takes the x-th `length` points from `offset` on, and has the x-th table. So
// the blocks that run together share their queries, which then stay in cache however wide they are.
extern "C" __global__ void __launch_bounds__(128) fold(
    long long n, long long d, long long start, long long stop, long long offset, long long length,
    const REAL* __restrict__ points, bool root, const int* __restrict__ atoms,
    long long n_partitions, long long n_atoms, const int* slots, long long n_slots,
    long long width, double* values
) {
    constexpr int BUNDLES = PANEL / QUERIES;  // in a line
    __shared__ Bundle staged[LINES * BUNDLES];
    offset += blockIdx.x * length, n = min(n, offset + length);
    values += blockIdx.x * (EXTREMES ? 3 : 1) * n_slots * width;
    const Table table{n_partitions, n_atoms, slots, n_slots, width, values, EXTREMES};
    const long long column = ((long long)blockIdx.y * blockDim.x + threadIdx.x) * QUERIES;
    const bool active = start + column < stop;  // the others only help to stage
    const Bundle* own = (const Bundle*)(points + packed_at(active ? start + column : start, d));
    const Bundle* stream = (const Bundle*)(points + offset * d);
    long long unstaged = (n - offset + PANEL - 1) / PANEL * d * BUNDLES;
    int line = LINES, atom = atoms[offset];
    AtomTotals totals[QUERIES];

    for (long long first = offset; first < n; first += PANEL) {
        const bool same_atom = first + PANEL <= n && atoms[first + PANEL - 1] == atom;
        REAL sums[PANEL][QUERIES] = {};
        for (long long c = 0; c < d;) {
            if (line == LINES) {
                __syncthreads();
                for (int i = threadIdx.x; i < LINES * BUNDLES && i < unstaged; i += blockDim.x)
                    staged[i] = stream[i];
                __syncthreads();
                stream += LINES * BUNDLES, unstaged -= LINES * BUNDLES, line = 0;
            }
            const int count = d - c < LINES - line ? d - c : LINES - line;
#pragma unroll 2
            for (int i = 0; active && i < count; i++) {
                const Bundle x = own[(c + i) * BUNDLES];
#pragma unroll
                for (int b = 0; b < BUNDLES; b++) {
                    const Bundle y = staged[(line + i) * BUNDLES + b];
#pragma unroll
                    for (int pair = 0; pair < QUERIES * QUERIES; pair++) {
                        const int j = pair / QUERIES, q = pair % QUERIES;
                        REAL& sum = sums[b * QUERIES + j][q];
                        sum = add_side(sum, x.values[q] - y.values[j], MANHATTAN);
                    }
                }
            }
            c += count, line += count;
        }
        if (!active) continue;

        if (same_atom) {
#pragma unroll
            for (int q = 0; q < QUERIES; q++) {
                REAL sum = 0;
#pragma unroll
                for (int j = 0; j < PANEL; j++) {
                    const REAL distance = finish(sums[j][q], MANHATTAN, root);
                    sum += distance;
                    if (EXTREMES) totals[q].bound(distance);
                }
                totals[q].sum += sum;
            }
            continue;
        }
#pragma unroll
        for (int j = 0; j < PANEL; j++) {
            if (first + j >= n) continue;
            const int next = atoms[first + j];
#pragma unroll
            for (int q = 0; q < QUERIES; q++) {
                if (next != atom) totals[q].flush(table, atom, column + q);
                const REAL distance = finish(sums[j][q], MANHATTAN, root);
                totals[q].sum += distance;
                if (EXTREMES) totals[q].bound(distance);
            }
            atom = next;
        }
    }
#pragma unroll
    for (int q = 0; q < QUERIES; q++)
        if (active) totals[q].flush(table, atom, column + q);
}

// Take the (n_parts, 1 or 3, size) tables of parts of the points into `table`, in order.
// One thread owns one entry of a layer.
extern "C" __global__ void join_parts(
    long long size, long long n_parts, const double* __restrict__ parts, double* table
) {
    const long long i = thread_number();
    if (i >= size) return;
    double sum = table[i];
    for (long long part = 0; part < n_parts; part++) {
        const double* entry = parts + part * (EXTREMES ? 3 : 1) * size + i;
        sum += entry[0];
        if (!EXTREMES) continue;
        table[size + i] = fmin(table[size + i], entry[size]);
        table[2 * size + i] = fmax(table[2 * size + i], entry[2 * size]);
    }
    table[i] = sum;
}
