// Rows as float16 factors, whose product bounds their squared distance. halves.py has the proof.

#include "common.cuh"

// The bits of the float16 nearest to x, for |x| <= 2**15. Subnormal numbers become 0 here, since
// NVIDIA does not say what tensor cores do with them.
__device__ inline unsigned short half_bits(double x) {
    const unsigned bits = __float_as_uint((float)x), size = bits & 0x7fffffffu;
    if (size < (127u - 14) << 23) return 0;
    return (bits >> 16 & 0x8000u) | (((size + 0x1000u) >> 13) - ((127u - 15) << 10));
}

// coordinates: (any, d); factors: (m, width), with width >= d + 2. A warp packs one member.
// A query becomes (q, A / 64, 2**13), and a point (-2 r, -128 e B, (|r|^2 - e B^2) / 2**13), where
// A and B are the lengths plus `margin`. The powers of two keep each value within float16's range.
extern "C" __global__ void pack_halves(
    long long m, long long d, long long width, const REAL* coordinates, const long long* members,
    const double* centre, double scale, double clip, double margin, double error, bool is_point,
    unsigned short* factors, double* norms, double* lengths
) {
    const long long i = thread_number() / 32, lane = thread_number() % 32;
    if (i >= m) return;
    const REAL* row = coordinates + members[i] * d;
    unsigned short* factor = factors + i * width;
    double norm = 0;
    for (long long c = lane; c < d; c += 32) {
        const double x = fmin(fmax((row[c] - centre[c]) * scale, -clip), clip);
        factor[c] = half_bits(is_point ? -2 * x : x);
        norm += x * x;
    }
    for (long long c = d + 2 + lane; c < width; c += 32) factor[c] = 0;
    norm = add_warp(norm);
    if (lane) return;
    const double length = sqrt(norm) + margin;
    factor[d] = half_bits(is_point ? -128 * error * length : length / 64);
    factor[d + 1] = half_bits(is_point ? (norm - error * length * length) * 0x1p-13 : 0x1p13);
    norms[i] = norm - norm * (d + 16) * 0x1p-51;
    lengths[i] = norm < clip * clip ? length : INF;
}
