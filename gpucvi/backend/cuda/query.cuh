// One query's reduced distances to points and boxes. Needs REAL, MANHATTAN and COLUMNS.

constexpr int LEAF_SIZE = 16;
constexpr int AT_ONCE = COLUMNS % 4 ? 1 : 4;  // columns whose reads are in flight together

// The first COLUMNS coordinates stay in registers; any others are read again each time.
struct Query {
    const REAL* point;
    int d;
    double held[COLUMNS];

    __device__ Query(const REAL* points, long long q, int d) : point(points + q * d), d(d) {
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) held[c] = c < d ? point[c] : 0;
    }

    // Add up side(column, coordinate), first column first.
    template <class Side>
    __device__ double reduce(Side side) const {
        double sum = 0;
        const auto add = [&](double length) { sum += MANHATTAN ? fabs(length) : length * length; };
#pragma unroll
        for (int first = 0; first < COLUMNS; first += AT_ONCE) {
            if (first >= d) return sum;
#pragma unroll
            for (int c = first; c < first + AT_ONCE; c++) {
                const double length = side(min(c, d - 1), held[c]);
                add(c < d ? length : 0);
            }
        }
#pragma unroll 4
        for (int c = COLUMNS; c < d; c++) add(side(c, (double)point[c]));
        return sum;
    }

    __device__ double distance(const REAL* points, long long r) const {
        const REAL* other = points + r * d;
        return reduce([=](int c, double x) { return x - other[c]; });
    }

    // Rounding is monotone, so no point in the box comes out nearer than this.
    __device__ double gap(const REAL* lower, const REAL* upper, long long node) const {
        const REAL *low = lower + node * d, *high = upper + node * d;
        return reduce([=](int c, double x) { return fmax(fmax(low[c] - x, x - high[c]), 0.0); });
    }

    // Nor farther than this.
    __device__ double reach(const REAL* lower, const REAL* upper, long long node) const {
        const REAL *low = lower + node * d, *high = upper + node * d;
        return reduce([=](int c, double x) { return fmax(x - low[c], high[c] - x); });
    }
};
