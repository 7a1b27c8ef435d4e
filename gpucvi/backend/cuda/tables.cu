// Numbering labels, and counting how labelings overlap. LABEL is int or long long.

#include "common.cuh"

constexpr unsigned EMPTY = 0xffffffffu;
constexpr int SHARED_CELLS = 11264;  // as in tables.py

// A thread owns a row, and `slots` is a hash table of 2^bits rows, at most half full. The first
// launch, without `first_rows`, leaves each label's lowest row in its slot. The second reads it.
extern "C" __global__ void find_first_rows(
    int n, const LABEL* labels, int bits, unsigned* slots, int* first_rows
) {
    const long long row = thread_number();
    if (row >= n) return;
    const LABEL label = labels[row];
    unsigned long long mixed = (unsigned long long)label * 0x9E3779B97F4A7C15ull;
    mixed = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15ull;
    for (unsigned long long slot = mixed >> (64 - bits);; slot = (slot + 1) & ((1ull << bits) - 1)) {
        // A stale read is harmless: a slot keeps its label once it has one, and its row only falls.
        unsigned held = current(slots + slot);
        if (held == EMPTY) held = atomicCAS(slots + slot, EMPTY, (unsigned)row);
        if (held == EMPTY) return;
        if (labels[held] != label) continue;
        if (first_rows) first_rows[row] = held;
        else if (row < held) atomicMin(slots + slot, (unsigned)row);
        return;
    }
}

// Threads stride over the rows. A block counts in shared memory if the table fits there.
// The cell after the table's last is set when a row falls outside.
extern "C" __global__ void count_cells(
    long long n, const LABEL* first, const LABEL* second, long long top, long long left,
    int height, int width, unsigned long long* table
) {
    __shared__ unsigned counts[SHARED_CELLS];
    const int size = height * width, n_shared = size <= SHARED_CELLS ? size : 0;
    for (int cell = threadIdx.x; cell < n_shared; cell += blockDim.x) counts[cell] = 0;
    __syncthreads();
    for (long long i = thread_number(); i < n; i += (long long)gridDim.x * blockDim.x) {
        const unsigned long long row = (unsigned long long)first[i] - top;
        const unsigned long long column = (unsigned long long)second[i] - left;
        if (row >= (unsigned)height || column >= (unsigned)width) atomicOr(table + size, 1ull);
        else if (n_shared) atomicAdd(counts + row * width + column, 1u);
        else atomicAdd(table + row * width + column, 1ull);
    }
    __syncthreads();
    for (int cell = threadIdx.x; cell < n_shared; cell += blockDim.x) {
        if (counts[cell]) atomicAdd(table + cell, (unsigned long long)counts[cell]);
    }
}

// A block owns one pair of partitions, (firsts[b], seconds[b]), and counts its table in shared
// memory, a slab of cells at a time. `labels` is (partitions, n).
extern "C" __global__ void sum_squares(
    int n, const LABEL* labels, const int* n_labels, const int* weights,
    const int* firsts, const int* seconds, unsigned long long* squares
) {
    __shared__ unsigned counts[SHARED_CELLS];
    const long long i = firsts[blockIdx.x], j = seconds[blockIdx.x];
    const int width = n_labels[j], size = n_labels[i] * width;
    unsigned long long sum = 0;
    for (int start = 0; start < size; start += SHARED_CELLS) {
        const int length = min(SHARED_CELLS, size - start);
        for (int cell = threadIdx.x; cell < length; cell += blockDim.x) counts[cell] = 0;
        __syncthreads();
        // A run of points in one cell costs one atomic.
        unsigned held = 0, weight = 0;
        for (long long point = threadIdx.x; point < n; point += blockDim.x) {
            const unsigned cell = labels[i * n + point] * width + labels[j * n + point] - start;
            if (cell >= (unsigned)length) continue;
            if (cell != held && weight) atomicAdd(counts + held, weight);
            weight = (cell == held ? weight : 0) + weights[point];
            held = cell;
        }
        if (weight) atomicAdd(counts + held, weight);
        __syncthreads();
        // Each thread reads only the cells that it clears next, so no barrier is needed after.
        for (int cell = threadIdx.x; cell < length; cell += blockDim.x) {
            sum += (unsigned long long)counts[cell] * counts[cell];
        }
    }
    if (sum) atomicAdd(squares + blockIdx.x, sum);
}
