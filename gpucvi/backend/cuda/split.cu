// One level of a k-d tree's build. Each node holds `span` positions, of which `rows` says the rows.

#include "common.cuh"

// A thread owns a node, and finds the column in which some of its rows spread most.
extern "C" __global__ void choose_columns(
    int n, int d, const REAL* X, const int* rows, long long span, int* columns, double* scales
) {
    const long long node = thread_number();
    if (node > (n - 1) / span) return;
    const long long first = node * span, size = min(span, n - first);
    const long long step = max(size / (size < 1024 ? 16 : 128), 1LL);
    int column = 0;
    double width = 0;
    for (int c = 0; c < d; c++) {
        double low = INF, high = -INF;
        for (long long i = 0; i < size; i += step) {
            const double x = X[(long long)rows[first + i] * d + c];
            low = fmin(low, x), high = fmax(high, x);
        }
        if (high - low > width) column = c, width = high - low;
    }
    columns[node] = column, scales[node] = width > 0 ? 1 / width : 1;
}

// A thread owns a position. Its key holds where its stretch starts (the part of its group that lies
// in its node) above a coordinate rounded to 24 bits, which can loosen a box but change no answer.
extern "C" __global__ void make_keys(
    int n, int d, const REAL* X, const int* rows, long long span, const int* columns,
    const double* scales, const long long* group_starts, unsigned long long* keys
) {
    const long long i = thread_number();
    if (i >= n) return;
    const long long node = i / span;
    const long long start = max(node * span, group_starts ? group_starts[i] : 0LL);
    const REAL* column = X + columns[node];
    // Measured from one of the stretch's own points, so that a far outlier costs no precision.
    const long long middle = group_starts ? start : start + min(span, n - start) / 2;
    const double origin = column[(long long)rows[middle] * d];
    const double x = column[(long long)rows[i] * d];
    const unsigned bits = __float_as_uint((float)((x - origin) * scales[node]));
    keys[i] = (unsigned long long)start << 32 | (bits >> 31 ? ~bits : bits | 0x80000000u);
}
