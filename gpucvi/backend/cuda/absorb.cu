// Turning tiles of distance bounds into exact answers.
//
// values: (width, n_members) of VALUE, so that a warp reads along a row. points: (n, d) of REAL.
// coordinates: (m, d); costs and keys: (k, m). One thread owns one member of the tile.
// Where `offsets` is null the values are the distances, and no coordinates are read.

#include "common.cuh"

constexpr int RUN = 32;

__device__ inline double reduced_distance(const double* query, const REAL* point, long long d) {
    double sum = 0;
    for (long long c = 0; c < d; c++) {
        const double side = query[c] - (double)point[c];
        sum += side * side;
    }
    return sum;
}

// Marks which of the next `count` values, up to RUN, are within reach. Taking them a run at a time
// keeps many reads in flight, and lets a warp's threads measure different points together.
__device__ inline unsigned within(const VALUE* values, long long stride, int count, double reach) {
    // Rounding is monotone: a value within reach is also within the rounded reach.
    const VALUE rounded = (VALUE)reach;
    unsigned hits = 0;
#pragma unroll
    for (int j = 0; j < RUN; j++) {
        if (j < count) hits |= (unsigned)(values[j * stride] <= rounded) << j;
    }
    return hits;
}

// How far a tile's bound may fall short, for a query and a point of lengths a and b.
__device__ inline double slack(double error, double a, double b, double underflow) {
    return 2 * error * (b + error * a) * (2 * a + b) + 8 * underflow;
}

__device__ inline bool before(double value, long long key, double other, long long other_key) {
    return value < other || (value == other && key < other_key);
}

// positions and distances: (m, count). One thread owns one pair.
extern "C" __global__ void measure(
    long long m, long long count, long long d, const double* coordinates, const REAL* points,
    const long long* positions, double* distances
) {
    const long long i = thread_number();
    if (i >= m * count) return;
    distances[i] = reduced_distance(coordinates + i / count * d, points + positions[i] * d, d);
}

extern "C" __global__ void absorb(
    long long m, long long d, const double* coordinates, const int* positions,
    long long n_members, const long long* members, int start, int stop, const VALUE* values,
    double unit, double error, const double* offsets, const double* query_lengths,
    const double* lengths, double underflow, const REAL* points,
    int k, double* costs, long long* keys, const int* rows, const int* groups,
    const int* components, const double* ranks, const double* weights, bool additive
) {
    const long long i = thread_number();
    if (i >= n_members) return;
    const long long q = members[i], last = (k - 1) * m + q;
    const int me = positions[q];
    const double own = weights ? weights[me] : 0, offset = offsets ? offsets[i] : 0;
    double limit = costs[last], reach = limit / unit - offset;
    long long last_key = keys[last];

    auto price = [&](double distance, int r) {
        if (!weights) return distance;
        return additive ? distance + (own + weights[r]) : fmax(distance, fmax(own, weights[r]));
    };

    for (int first = 0; first < stop - start; first += RUN) {
        const VALUE* run = values + first * n_members + i;
        unsigned hits = within(run, n_members, stop - start - first, reach);
        for (; hits; hits &= hits - 1) {
            const int j = __ffs(hits) - 1, r = start + first + j;
            if (r == me || (groups && groups[r] != groups[me])) continue;
            if (components && components[r] == components[me]) continue;
            if (ranks && !before(ranks[r], rows[r], ranks[me], rows[me])) continue;
            const long long key = (long long)rows[r] << 32 | r;
            const double low = offset + run[j * n_members];
            double cost = price(fmax(low * unit, 0.0), r);
            if (!before(cost, key, limit, last_key)) continue;
            const double spare =
                offsets ? slack(error, query_lengths[i], lengths[first + j], underflow) : 0;
            // Bounds that give the same cost need no distance, as under a large core distance.
            if (offsets && cost != price((low + spare) * unit, r)) {
                cost = price(reduced_distance(coordinates + q * d, points + r * d, d), r);
                if (!before(cost, key, limit, last_key)) continue;
            }
            long long slot = last;
            for (; slot >= m && before(cost, key, costs[slot - m], keys[slot - m]); slot -= m) {
                costs[slot] = costs[slot - m];
                keys[slot] = keys[slot - m];
            }
            costs[slot] = cost;
            keys[slot] = key;
            limit = costs[last];
            last_key = keys[last];
            reach = limit / unit - offset;
        }
    }
}

extern "C" __global__ void tally(
    long long m, long long d, const double* coordinates, const int* positions,
    long long n_members, const long long* members, int start, int stop, const VALUE* values,
    double unit, double error, const double* offsets, const double* query_lengths,
    const double* lengths, double underflow, const REAL* points,
    double radius, double width, const double* weights, double* sums
) {
    const long long i = thread_number();
    if (i >= n_members) return;
    const long long q = members[i];
    const double reach = radius / unit - (offsets ? offsets[i] : 0);
    double found = 0;
    for (int first = 0; first < stop - start; first += RUN) {
        const VALUE* run = values + first * n_members + i;
        unsigned hits = within(run, n_members, stop - start - first, reach);
        for (; hits; hits &= hits - 1) {
            const int j = __ffs(hits) - 1, r = start + first + j;
            if (r == positions[q]) continue;
            const double value = run[j * n_members], weight = weights ? weights[r] : 1;
            if (!offsets) {
                if (value <= radius) found += weight * (width ? exp(-value * value / width) : 1);
                continue;
            }
            const double spare = slack(error, query_lengths[i], lengths[first + j], underflow);
            if (!width && value + spare < reach) {
                found += weight;
            } else {
                const double distance = reduced_distance(coordinates + q * d, points + r * d, d);
                if (distance <= radius) found += weight * (width ? exp(-distance / width) : 1);
            }
        }
    }
    sums[q] += found;
}
