// What a search by tiles needs before each product. The arithmetic is float64.

#include "common.cuh"

// coordinates: (any, d); factors: (m, d + 2). A warp packs one member.
extern "C" __global__ void pack(
    long long m, long long d, const REAL* coordinates, const long long* members,
    const double* centre, double scale, double clip, double shortest, double underflow,
    float* factors, double* norms, double* lengths
) {
    const long long i = thread_number() / 32, lane = thread_number() % 32;
    if (i >= m) return;
    const REAL* point = coordinates + members[i] * d;
    float* factor = factors + i * (d + 2);
    double norm = 0;
    for (long long c = lane; c < d; c += 32) {
        const double x = fmin(fmax((point[c] - centre[c]) * scale, -clip), clip);
        factor[c] = (float)x;
        norm += x * x;
    }
    norm = add_warp(norm);
    if (lane) return;
    const double length = sqrt(norm);
    factor[d] = (float)(length + shortest);
    factor[d + 1] = 1;
    norms[i] = norm - (norm * (d + 16) * 0x1p-51 + underflow);
    lengths[i] = length < clip ? length : INF;
}

// columns: (d, m); lower, upper: (n_boxes, d); found: (n_boxes, m). One thread owns one gap.
extern "C" __global__ void gaps(
    long long m, long long d, long long n_boxes, const double* columns,
    const double* lower, const double* upper, double* found
) {
    const long long i = thread_number();
    if (i >= n_boxes * m) return;
    const long long box = i / m, q = i % m;
    double sum = 0;
    for (long long c = 0; c < d; c++) {
        const double x = columns[c * m + q];
        const double side = fmax(fmax(lower[box * d + c] - x, x - upper[box * d + c]), 0.0);
        sum += side * side;
    }
    found[i] = sum;
}
