// X is (n, d), centres is (k, d) and out is (n, 2).

#include "common.cuh"

// One thread a row: its distance to its own centre, and the square of that.
extern "C" __global__ void own_distances(long long n, int d, const REAL* X, const int* labels,
                                         const double* centres, double* out) {
    const long long row = thread_number();
    if (row >= n) return;
    const double* centre = centres + (long long)labels[row] * d;
    double square = 0;
    for (int c = 0; c < d; c++) {
        const double side = X[row * d + c] - centre[c];
        square += side * side;
    }
    out[2 * row] = sqrt(square);
    out[2 * row + 1] = square;
}
