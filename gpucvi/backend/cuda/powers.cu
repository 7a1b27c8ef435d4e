// A thread owns one of n members, and passes twice over its cluster: for the nearest distance, and
// for the sum. NORM is 0 (Euclidean) or 1 (Manhattan), where `values` is (d, n) by member, or
// 2 (precomputed), where it is (d, d) by row.

#include "common.cuh"

constexpr int AT_ONCE = 4;  // distances that share each read of the thread's own coordinates

// The reduced distances from member i to members j and on; 0 to itself, and from `stop` on.
__device__ inline void measure(
    long long n, int d, const REAL* values, const int* members, long long i, long long j,
    long long stop, double* distances
) {
    for (int k = 0; k < AT_ONCE; k++) distances[k] = 0;
    if (NORM == 2) {
        for (int k = 0; k < AT_ONCE; k++) {
            if (j + k < stop && j + k != i) {
                distances[k] = values[(long long)members[j + k] * d + members[i]];
            }
        }
        return;
    }
    for (int c = 0; c < d; c++) {
        const double own = values[c * n + i];
        for (int k = 0; k < AT_ONCE; k++) {
            const double side = own - values[c * n + (j + k < stop ? j + k : i)];
            distances[k] += NORM == 1 ? fabs(side) : side * side;
        }
    }
}

extern "C" __global__ void inverse_sums(
    int n, int d, const REAL* values, const int* members, const int* starts, const int* stops,
    const int* counts, long long power, double* nearest, double* sums
) {
    const long long i = thread_number();
    if (i >= n) return;
    const long long start = starts[i], stop = stops[i];
    double distances[AT_ONCE], least = INF;
    for (long long j = start; j < stop; j += AT_ONCE) {
        measure(n, d, values, members, i, j, stop, distances);
        for (int k = 0; k < AT_ONCE; k++) {
            if (distances[k] > 0) least = fmin(least, distances[k]);
        }
    }

    // Adding one of these rounds a number to a multiple of 2^-31, or of 2^-62, in its low bits.
    constexpr double COARSE = 0x1p21, FINE = 0x1.8p-10;
    long long top_bit = 1, coarse = 0, fine = 0;
    while (2 * top_bit <= power) top_bit *= 2;
    for (long long j = start; j < stop; j += AT_ONCE) {
        measure(n, d, values, members, i, j, stop, distances);
        for (int k = 0; k < AT_ONCE; k++) {
            const double ratio = distances[k] > 0 ? least / distances[k] : 0;
            double term = ratio;
            for (long long bit = top_bit >> 1; bit; bit >>= 1) {
                term = power & bit ? term * term * ratio : term * term;
            }
            const double rounded = term + COARSE, rest = term - (rounded - COARSE);
            const long long count = counts && j + k < stop ? counts[j + k] : 1;
            coarse += count * (__double_as_longlong(rounded) - __double_as_longlong(COARSE));
            fine += count * (__double_as_longlong(rest + FINE) - __double_as_longlong(FINE));
        }
    }
    nearest[i] = least;
    sums[i] = coarse * 0x1p-31 + fine * 0x1p-62;
}
