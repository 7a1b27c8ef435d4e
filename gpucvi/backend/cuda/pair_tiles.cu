// Tiles of distances that are held in memory: (height points, m queries).

#include "pairs.cuh"

// One thread owns one distance.
extern "C" __global__ void distances(
    long long height, long long m, long long first, long long start, long long d,
    const REAL* points, bool manhattan, bool root, REAL* tile
) {
    const long long i = thread_number();
    if (i >= height * m) return;
    const REAL* x = points + packed_at(start + i % m, d);
    const REAL* y = points + packed_at(first + i / m, d);
    REAL sum = 0;
    for (long long c = 0; c < d; c++) sum = add_side(sum, x[c * PANEL] - y[c * PANEL], manhattan);
    tile[i] = finish(sum, manhattan, root);
}

// One thread owns one query.
extern "C" __global__ void fold_tile(
    long long height, long long m, long long first, long long column, const REAL* tile,
    bool extremes, const int* atoms, long long n_partitions, long long n_atoms, const int* slots,
    long long n_slots, long long width, double* values
) {
    const long long q = thread_number();
    if (q >= m) return;
    const Table table{n_partitions, n_atoms, slots, n_slots, width, values, extremes};
    AtomTotals totals;
    for (long long j = 0; j < height; j++) {
        totals.sum += tile[j * m + q];
        totals.bound(tile[j * m + q]);
        const int atom = atoms[first + j];
        if (j + 1 == height || atoms[first + j + 1] != atom) totals.flush(table, atom, column + q);
    }
}

// bins: (n_windows, n_bins, 4), as sum, least, greatest and count. One thread owns one distance.
extern "C" __global__ void fill_bins(
    long long size, const REAL* values, const double* repeats, long long n_windows,
    long long n_bins, const long long* lows, const long long* highs, const long long* origins,
    const long long* shifts, double* bins
) {
    const long long i = thread_number();
    if (i >= size) return;
    const double value = values[i];
    const long long key = __double_as_longlong(value);
    long long w = 0;
    for (long long end = n_windows; end - w > 1;) {
        const long long middle = (w + end) / 2;
        (lows[middle] <= key ? w : end) = middle;
    }
    if (key < lows[w] || key > highs[w]) return;
    const long long place = min(max((key - origins[w]) >> shifts[w], 0LL), n_bins - 1);
    double* bin = bins + (w * n_bins + place) * 4;
    const double count = repeats ? repeats[i] : 1;
    atomicAdd(bin, count * (value - __longlong_as_double(origins[w] + (place << shifts[w]))));
    if (value < current(bin + 1)) atomicMin((long long*)bin + 1, key);
    if (value > current(bin + 2)) atomicMax((long long*)bin + 2, key);
    atomicAdd(bin + 3, count);
}
