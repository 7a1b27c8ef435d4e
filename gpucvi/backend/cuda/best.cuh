// A query's k best matches so far, by (cost, row). Needs SLOTS and rule.cuh.
//
// `positions` and `costs` point at the query's column of the result, whose rows lie `stride` apart.

constexpr int NO_ROW = 0x7fffffff;
constexpr double FAR = 1.7976931348623157e308;  // below infinity, which is no match

#if SLOTS

// A sorted list in registers, which only constant indices may touch. It fills the last k slots.
struct Best {
    const int k;
    int* const positions;
    double* const costs;
    const long long stride;
    double cost[SLOTS];
    int row[SLOTS], position[SLOTS];

    __device__ Best(int k, const int*, int* positions, double* costs, long long stride)
        : k(k), positions(positions), costs(costs), stride(stride) {
        reset(FAR);
    }

    // Forget every match, and from now on take none that costs more than `limit`.
    __device__ void reset(double limit) {
#pragma unroll
        for (int s = 0; s < SLOTS; s++) {
            cost[s] = s < SLOTS - k ? -INF : limit, row[s] = NO_ROW, position[s] = -1;
        }
    }

    __device__ double worst_cost() const { return cost[SLOTS - 1]; }
    __device__ int worst_row() const { return row[SLOTS - 1]; }

    // Take a match that beats the worst.
    __device__ void insert(double new_cost, int new_row, int new_position) {
        cost[SLOTS - 1] = new_cost, row[SLOTS - 1] = new_row, position[SLOTS - 1] = new_position;
#pragma unroll
        for (int s = SLOTS - 1; s > 0; s--) {
            if (before(new_cost, new_row, cost[s - 1], row[s - 1])) {
                cost[s] = cost[s - 1], row[s] = row[s - 1], position[s] = position[s - 1];
                cost[s - 1] = new_cost, row[s - 1] = new_row, position[s - 1] = new_position;
            }
        }
    }

    __device__ void finish() {
#pragma unroll
        for (int s = 0; s < SLOTS; s++) {
            if (s < SLOTS - k) continue;
            positions[(s - (SLOTS - k)) * stride] = position[s];
            costs[(s - (SLOTS - k)) * stride] = position[s] < 0 ? INF : cost[s];
        }
    }
};

#else

// For any k: a heap in the result itself, with the worst match on top.
struct Best {
    const int k;
    const int* const rows;
    int* const positions;
    double* const costs;
    const long long stride;
    double top_cost = FAR;
    int top_row = NO_ROW;

    __device__ Best(int k, const int* rows, int* positions, double* costs, long long stride)
        : k(k), rows(rows), positions(positions), costs(costs), stride(stride) {
        for (int s = 0; s < k; s++) put(s, FAR, -1);
    }

    __device__ double worst_cost() const { return top_cost; }
    __device__ int worst_row() const { return top_row; }

    __device__ void insert(double new_cost, int, int new_position) {
        replace_top(k, new_cost, new_position);
        top_cost = costs[0], top_row = row_at(positions[0]);
    }

    __device__ void finish() {
        for (int last = k - 1; last >= 0; last--) {
            const double cost = costs[0];
            const int position = positions[0];
            replace_top(last, costs[last * stride], positions[last * stride]);
            put(last, position < 0 ? INF : cost, position);
        }
    }

  private:
    __device__ int row_at(int position) const { return position < 0 ? NO_ROW : rows[position]; }

    __device__ void put(long long slot, double cost, int position) {
        costs[slot * stride] = cost, positions[slot * stride] = position;
    }

    __device__ bool beats(double cost, int position, long long slot) const {
        const double other = costs[slot * stride];
        if (cost != other) return cost < other;
        return row_at(position) < row_at(positions[slot * stride]);
    }

    __device__ void replace_top(int size, double cost, int position) {
        long long slot = 0;
        for (long long child = 1; child < size; slot = child, child = 2 * child + 1) {
            const long long at = child * stride;
            child += child + 1 < size && beats(costs[at], positions[at], child + 1);
            if (!beats(cost, position, child)) break;
            put(slot, costs[child * stride], positions[child * stride]);
        }
        put(slot, cost, position);
    }
};

#endif
