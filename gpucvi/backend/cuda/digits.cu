// Distances from exact products of rows that are split into three int8 digits; see digits.py.

#include "pairs.cuh"

constexpr double LARGEST = 127 * 65536;  // whole numbers up to this have three signed digits
constexpr int RUN = 32;  // columns, whose squares float32 adds within the tolerance

// digits: (m, 3, width), the highest first unless `reversed`. A warp splits one row.
// A row less the centre is steps[i] times its whole numbers, whose squared length is then norms[i].
extern "C" __global__ void split_digits(
    long long m, long long d, long long width, const REAL* points, const long long* positions,
    const double* centre, double tolerance, bool reversed, signed char* digits, double* steps,
    double* norms, double* floors
) {
    const long long i = thread_number() / 32, lane = thread_number() % 32;
    if (i >= m) return;
    const REAL* row = points + packed_at(positions[i], d);
    double largest = 0;
    for (long long c = lane; c < d; c += 32)
        largest = fmax(largest, fabs(row[c * PANEL] - centre[c]));
    for (int other = 16; other; other /= 2)
        largest = fmax(largest, __shfl_xor_sync(WHOLE_WARP, largest, other));
    const double step = largest / LARGEST, scale = largest > 0 ? LARGEST / largest : 0;

    double norm = 0, lost = 0, lowest = 0;
    for (long long c = lane; c < width; c += 32) {
        const double x = c < d ? (row[c * PANEL] - centre[c]) * scale : 0, whole = rint(x);
        norm += whole * whole, lost += (x - whole) * (x - whole);
        int rest = (int)whole;
        for (int place = 0; place < 3; place++) {
            const int digit = ((rest + 128) & 255) - 128;
            digits[(3 * i + (reversed ? place : 2 - place)) * width + c] = digit;
            if (place == 0) lowest += digit * digit;
            rest = (rest - digit) / 256;
        }
    }
    norm = add_warp(norm), lost = add_warp(lost), lowest = add_warp(lowest);
    if (lane) return;
    const double moved = 2 * lost / (0.45 * tolerance * 0.45 * tolerance);
    const double omitted = (lowest + norm * 0x1p-43) / (0.05 * tolerance);
    steps[i] = step, norms[i] = norm * step * step, floors[i] = (moved + omitted) * step * step;
}

// products: (4, height, m), the highest place first; tile: (height, m). One thread owns one
// distance. A pair under its floors is measured from differences, or is -1 if `points` is null.
extern "C" __global__ void join_digits(
    long long height, long long m, const int* __restrict__ products,
    const double* steps, const double* norms, const double* floors,
    const double* query_steps, const double* query_norms, const double* query_floors,
    long long first, long long start, long long d, const REAL* points, bool root, REAL* tile
) {
    const long long q = thread_number(), j = blockIdx.y;
    if (q >= m) return;
    long long product = 0;
#pragma unroll
    for (int place = 0; place < 4; place++)
        product = 256 * product + products[(place * height + j) * m + q];
    const double square = (norms[j] + query_norms[q]) - steps[j] * query_steps[q] * (512 * product);
    REAL sum = square;
    if (!(square > floors[j] + query_floors[q])) {
        if (!points) {
            tile[j * m + q] = -1;
            return;
        }
        const REAL* x = points + packed_at(start + q, d);
        const REAL* y = points + packed_at(first + j, d);
        double total = 0;
        for (long long low = 0; low < d; low += RUN) {
            REAL part = 0;
            for (long long c = low; c < min(low + RUN, d); c++)
                part = add_side(part, x[c * PANEL] - y[c * PANEL], false);
            total += part;
        }
        sum = total;
    }
    tile[j * m + q] = finish(sum, false, root);
}
