// Rules and shared bounds, as types.py and trees.search describe them.

// Whether (value, key) comes before (other_value, other_key).
template <class Key>
__device__ inline bool before(double value, Key key, double other_value, Key other_key) {
    return value < other_value || (value == other_value && key < other_key);
}

// A rule as query q sees it. An absent part is a null pointer, on which all threads branch alike.
struct Rule {
    const int *rows, *groups, *components;
    const double *ranks, *weights;
    bool additive;
    int row = 0, group = 0, component = 0;
    double rank = 0, weight = 0;

    __device__ void load(long long q) {
        if (groups) group = groups[q];
        if (components) component = components[q];
        if (ranks) rank = ranks[q], row = rows[q];
        if (weights) weight = weights[q];
    }

    __device__ bool admits(int r) const {
        return !(groups && groups[r] != group) && !(components && components[r] == component) &&
               !(ranks && !before(ranks[r], rows[r], rank, row));
    }

    __device__ double price(double distance, double other_weight) const {
        if (additive) return distance + (weight + other_weight);
        return fmax(distance, fmax(weight, other_weight));
    }
};

// Costs are not negative, so they order as their bits do. Reading first spares nearly all atomics:
// of m offers in random order, about log m lower the bound.
__device__ inline void lower_bound(double* bound, double cost) {
    if (cost < current(bound)) atomicMin((long long*)bound, __double_as_longlong(cost));
}
