// One level of a k-d tree's build. Each node holds `span` positions, of which `rows` says the rows.

#include "common.cuh"

constexpr unsigned long long COLUMN = 0xffffffff;

// A thread owns one column of one node, and measures how far some of the node's rows spread in it.
// `widest`, zero at first, ends with each node's largest spread, cut short, above its column.
extern "C" __global__ void choose_columns(
    int n, int d, const REAL* X, const int* rows, long long span, unsigned long long* widest
) {
    const long long node = thread_number() / d, column = thread_number() % d;
    if (node > (n - 1) / span) return;
    const long long first = node * span, size = min(span, n - first);
    const long long step = max(size / (size < 1024 ? 16 : 128), 1LL);
    double low = INF, high = -INF;
    for (long long i = 0; i < size; i += step) {
        const double x = X[(long long)rows[first + i] * d + column];
        low = fmin(low, x), high = fmax(high, x);
    }
    const unsigned long long spread = __double_as_longlong(fabs(high - low));
    atomicMax(widest + node, (spread & ~COLUMN) | column);
}

// A thread owns a position. Its key holds where its stretch starts (the part of its group that lies
// in its node) above a coordinate rounded to 24 bits, which can loosen a box but change no answer.
extern "C" __global__ void make_keys(
    int n, int d, const REAL* X, const int* rows, long long span,
    const unsigned long long* widest, const long long* group_starts, unsigned long long* keys
) {
    const long long i = thread_number();
    if (i >= n) return;
    const long long node = i / span;
    const long long start = max(node * span, group_starts ? group_starts[i] : 0LL);
    const REAL* column = X + (widest[node] & COLUMN);
    const double spread = __longlong_as_double(widest[node] & ~COLUMN);
    // Measured from a point inside the stretch, so that an offset or an outlier costs no precision.
    long long middle = node * span + min(span, n - node * span) / 2;
    if (group_starts && group_starts[middle] != group_starts[i]) middle = start;
    const double origin = column[(long long)rows[middle] * d];
    const double x = column[(long long)rows[i] * d];
    const unsigned bits = __float_as_uint((float)((x - origin) / (spread > 0 ? spread : 1)));
    keys[i] = (unsigned long long)start << 32 | (bits >> 31 ? ~bits : bits | 0x80000000u);
}
