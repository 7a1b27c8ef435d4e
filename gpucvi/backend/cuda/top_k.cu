// Turning tiles of distance bounds into exact answers.
//
// values: (n_members, width) of VALUE. points: (n, d) of REAL. coordinates: (m, d); costs and
// keys: (k, m). A warp owns one member of the tile, in blocks of at most WARPS warps.
// Where `offsets` is null the values are the distances, and no coordinates are read.

#include "common.cuh"
#include "rule.cuh"

constexpr int WARPS = 4;
constexpr int CHUNKS = 8;  // of 32 values, whose reads are in flight together

__device__ inline double reduced_distance(const double* query, const REAL* point, int d) {
    double sum = 0;
#pragma unroll 8
    for (int c = 0; c < d; c++) {
        const double side = query[c] - (double)point[c];
        sum += side * side;
    }
    return sum;
}

// How far a tile's bound may fall short, for a query and a point of lengths a and b.
__device__ inline double slack(double error, double a, double b, double underflow) {
    return 2 * error * (b + error * a) * (2 * a + b) + 8 * underflow;
}

// Queue each j < count whose value is within `reach` and that `passes(j)`. The warp then calls
// `settle(j)` with a different one in each thread, or -1, so that it measures 32 points together.
// That may lower `reach`.
template <class Passes, class Settle>
__device__ inline void sift(
    const VALUE* values, int count, const double& reach, Passes passes, Settle settle
) {
    __shared__ int queues[WARPS][64];
    int* const queue = queues[threadIdx.x / 32];
    const int lane = threadIdx.x % 32;
    int queued = 0;
    for (int first = 0; first < count; first += 32 * CHUNKS) {
        // Rounding is monotone: a value within reach is also within the rounded reach.
        const VALUE rounded = (VALUE)reach;
        unsigned hits = 0;
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            const int j = first + 32 * chunk + lane;
            hits |= (unsigned)((values[min(j, count - 1)] <= rounded) & (j < count)) << chunk;
        }
        for (; __any_sync(WHOLE_WARP, hits); hits &= hits - 1) {
            const int j = first + 32 * (__ffs(hits) - 1) + lane;
            const bool joins = hits && passes(j);
            const unsigned joining = __ballot_sync(WHOLE_WARP, joins);
            if (joins) queue[queued + __popc(joining & ((1u << lane) - 1))] = j;
            if ((queued += __popc(joining)) < 32) continue;
            __syncwarp();
            const int own = queue[(queued -= 32) + lane];
            __syncwarp();
            settle(own);
        }
    }
    __syncwarp();
    if (queued) settle(lane < queued ? queue[lane] : -1);
}

// Put a match into a sorted list of k whose slots lie m apart. Each thread looks after one slot.
__device__ inline void insert(
    double cost, long long key, int k, long long m, double* costs, long long* keys
) {
    for (int slot = k - 1 - threadIdx.x % 32;; slot -= 32) {
        const long long at = max(slot, 0) * m, ahead = max(slot - 1, 0) * m;
        const double cost_ahead = costs[ahead];
        const long long key_ahead = keys[ahead];
        const bool changes = slot >= 0 && before(cost, key, costs[at], keys[at]);
        const bool shifts = slot > 0 && before(cost, key, cost_ahead, key_ahead);
        __syncwarp();
        if (changes) costs[at] = shifts ? cost_ahead : cost, keys[at] = shifts ? key_ahead : key;
        __syncwarp();
        if (!__all_sync(WHOLE_WARP, shifts)) return;
    }
}

// positions and distances: (m, count). One thread owns one pair.
extern "C" __global__ void measure(
    long long m, long long count, int d, const double* coordinates, const REAL* points,
    const long long* positions, double* distances
) {
    const long long i = thread_number();
    if (i >= m * count) return;
    distances[i] = reduced_distance(coordinates + i / count * d, points + positions[i] * d, d);
}

extern "C" __global__ void update_top_k(
    long long m, int d, const double* __restrict__ coordinates, const int* positions,
    long long n_members, long long width, const long long* members, int start, int stop,
    const VALUE* __restrict__ values, double unit, double error, const double* offsets,
    const double* query_lengths, const double* lengths, double underflow,
    const REAL* __restrict__ points, int k, double* costs, long long* keys, const int* rows,
    const int* groups, const int* components, const double* ranks, const double* weights,
    bool additive
) {
    const long long i = thread_number() / 32;
    if (i >= n_members) return;
    const long long q = members[i], last = (k - 1) * m + q;
    const int me = positions[q];
    Rule rule{rows, groups, components, ranks, weights, additive};
    rule.load(me);
    values += i * width;
    const double offset = offsets ? offsets[i] : 0;
    double limit = costs[last], reach = limit / unit - offset;
    long long last_key = keys[last];

    const auto key_of = [=](int j) { return (long long)rows[start + j] << 32 | (start + j); };
    const auto price = [=](double distance, int j) {
        return weights ? rule.price(distance, weights[start + j]) : distance;
    };
    const auto least_cost = [=](int j) { return price(fmax((offset + values[j]) * unit, 0.0), j); };
    const auto passes = [&](int j) {
        if (start + j == me || !rule.admits(start + j)) return false;
        return before(least_cost(j), key_of(j), limit, last_key);
    };
    const auto exact_cost = [&](int j) {
        const double cost = least_cost(j);
        if (!offsets) return cost;
        // Bounds that give the same cost need no distance, as under a large core distance.
        const double spare = slack(error, query_lengths[i], lengths[j], underflow);
        if (cost == price((offset + values[j] + spare) * unit, j)) return cost;
        const REAL* point = points + (long long)(start + j) * d;
        return price(reduced_distance(coordinates + q * d, point, d), j);
    };
    sift(values, stop - start, reach, passes, [&](int j) {
        const double cost = j < 0 ? INF : exact_cost(j);
        const long long key = key_of(max(j, 0));
        unsigned left = __ballot_sync(WHOLE_WARP, j >= 0);
        while ((left &= __ballot_sync(WHOLE_WARP, before(cost, key, limit, last_key)))) {
            const int lane = __ffs(left) - 1;
            const long long new_key = __shfl_sync(WHOLE_WARP, key, lane);
            insert(__shfl_sync(WHOLE_WARP, cost, lane), new_key, k, m, costs + q, keys + q);
            limit = costs[last], last_key = keys[last], left &= left - 1;
        }
        reach = limit / unit - offset;
    });
}

extern "C" __global__ void tally(
    long long m, int d, const double* __restrict__ coordinates, const int* positions,
    long long n_members, long long width, const long long* members, int start, int stop,
    const VALUE* __restrict__ values, double unit, double error, const double* offsets,
    const double* query_lengths, const double* lengths, double underflow,
    const REAL* __restrict__ points, double radius, double spread, const double* weights,
    double* sums
) {
    const long long i = thread_number() / 32;
    if (i >= n_members) return;
    const long long q = members[i];
    const double reach = radius / unit - (offsets ? offsets[i] : 0);
    values += i * width;
    double found = 0;

    const auto add = [&](int j, double share) { found += (weights ? weights[start + j] : 1) * share; };
    const auto needs_distance = [&](int j) {
        const double value = values[j];
        if (start + j == positions[q]) return false;
        if (!offsets) {
            if (value <= radius) add(j, spread ? exp(-value * value / spread) : 1);
            return false;
        }
        const double spare = slack(error, query_lengths[i], lengths[j], underflow);
        if (spread || !(value + spare < reach)) return true;
        add(j, 1);
        return false;
    };
    sift(values, stop - start, reach, needs_distance, [&](int j) {
        if (j < 0) return;
        const REAL* point = points + (long long)(start + j) * d;
        const double distance = reduced_distance(coordinates + q * d, point, d);
        if (distance <= radius) add(j, spread ? exp(-distance / spread) : 1);
    });
    found = add_warp(found);
    if (threadIdx.x % 32 == 0) sums[q] += found;
}
