// What the kernels over pairs share. Points are packed as (panels, d, PANEL).

#include "common.cuh"

constexpr int PANEL = 16;

// Where a point's first column is; each further column is PANEL on.
__device__ inline long long packed_at(long long position, long long d) {
    return (position - position % PANEL) * d + position % PANEL;
}

__device__ inline REAL add_side(REAL sum, REAL side, bool manhattan) {
    return manhattan ? sum + fabs(side) : fma(side, side, sum);
}

__device__ inline REAL finish(REAL sum, bool manhattan, bool root) {
    return manhattan ? sum : root ? sqrt(sum) : sum * REAL(0.5);
}

// slots: (n_partitions, n_atoms); values: (1 or 3, n_slots, width).
struct Table {
    long long n_partitions, n_atoms;
    const int* slots;
    long long n_slots, width;
    double* values;
    bool extremes;
};

// One query's distances to the atom that it is passing.
struct AtomTotals {
    double sum = 0;
    REAL least = INF, greatest = 0;

    __device__ void bound(REAL distance) {
        least = fmin(least, distance);
        greatest = fmax(greatest, distance);
    }

    // One thread owns each column, so sums are in the points' order. The addition is atomic only
    // so that the thread need not wait for the old value.
    __device__ void flush(const Table& table, int atom, long long column) {
        const long long layer = table.n_slots * table.width;
#pragma unroll 1
        for (long long p = 0; p < table.n_partitions; p++) {
            const long long slot = table.slots[p * table.n_atoms + atom];
            double* entry = table.values + slot * table.width + column;
            atomicAdd(entry, sum);
            if (table.extremes) {
                entry[layer] = fmin(entry[layer], (double)least);
                entry[2 * layer] = fmax(entry[2 * layer], (double)greatest);
            }
        }
        *this = AtomTotals();
    }
};
