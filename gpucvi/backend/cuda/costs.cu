// Rows against every centre. X is (n, d), and the order of every sum is that of the CPU kernels.
// TEAM neighbouring threads own a row, and share its centres between them.

#include "common.cuh"

constexpr int LANES = 16;
constexpr int TEAM = WIDE ? 4 : 1;

#if WIDE

// centres is (k, d). Half a warp measures four rows against four centres, each thread in one lane
// of the columns, so that it reads along the rows. The whole warp must call this.
template <class Visit>
__device__ inline void each_cost(long long n, int k, int d, const REAL* X, const REAL* centres,
                                 Visit visit) {
    const int lane = threadIdx.x % LANES;
    const long long first_row = thread_number() / LANES * TEAM;
    for (long long first = 0; first < k; first += TEAM) {
        const REAL *rows[TEAM], *others[TEAM];
#pragma unroll
        for (int i = 0; i < TEAM; i++) {
            rows[i] = X + min(first_row + i, n - 1) * d;
            others[i] = centres + min(first + i, k - 1LL) * d;
        }
        REAL sums[LANES] = {};
        const auto add_column = [&](int c) {
#pragma unroll
            for (int pair = 0; pair < LANES; pair++) {
                const REAL side = rows[pair / TEAM][c] - others[pair % TEAM][c];
                sums[pair] = fma(side, side, sums[pair]);
            }
        };
#pragma unroll 4
        for (int deal = 0; deal < d / LANES; deal++) add_column(deal * LANES + lane);
        if (lane >= LANES - d % LANES) add_column(d - LANES + lane);

        // Add the lanes by halves. Each step also halves a thread's pairs, down to its lane's own.
#pragma unroll
        for (int half = LANES / 2; half; half /= 2) {
#pragma unroll
            for (int i = 0; i < LANES / 2; i++) {
                if (i >= half) continue;
                const REAL kept = lane & half ? sums[i + half] : sums[i];
                const REAL given = lane & half ? sums[i] : sums[i + half];
                sums[i] = kept + __shfl_xor_sync(WHOLE_WARP, given, half);
            }
        }
        if (first + lane % TEAM < k) visit(first + lane % TEAM, sums[0]);
    }
}

#else

struct __align__(16) Panel {
    REAL values[LANES];
};

// centres is (panels, d, LANES), so that each value read from a row serves a panel of centres.
template <class Visit>
__device__ inline void each_cost(long long n, int k, int d, const REAL* X, const REAL* centres,
                                 Visit visit) {
    const REAL* row = X + min(thread_number(), n - 1) * d;
    const Panel* panel = (const Panel*)centres;
    for (int first = 0; first < k; first += LANES) {
        REAL sums[LANES] = {};
#pragma unroll 2
        for (int c = 0; c < d; c++) {
            const Panel others = *panel++;
#pragma unroll
            for (int j = 0; j < LANES; j++) {
                const REAL side = row[c] - others.values[j];
                sums[j] = fma(side, side, sums[j]);
            }
        }
#pragma unroll
        for (int j = 0; j < LANES; j++) {
            if (first + j < k) visit(first + j, sums[j]);
        }
    }
}

#endif

// capped is (k, n); closest may be null.
extern "C" __global__ void cap_costs(
    long long n, int k, int d, const REAL* __restrict__ X, const REAL* __restrict__ centres,
    const REAL* closest, REAL* capped
) {
    const long long row = thread_number() / TEAM;
    const REAL cap = closest && row < n ? closest[row] : INF;
    each_cost(n, k, d, X, centres, [=](int j, REAL cost) {
        if (row < n) capped[j * n + row] = min(cost, cap);
    });
}

// values gets the costs or, with travel, holds the margins.
extern "C" __global__ void assign(
    long long n, int k, int d, const REAL* __restrict__ X, const REAL* __restrict__ centres,
    const double* travel, double slack, int* labels, double* values
) {
    const long long row = thread_number() / TEAM;
    const bool writes = row < n && threadIdx.x % TEAM == 0;
    const bool open = writes && !(travel && values[row] > travel[max(labels[row], 0)]);
    if (!__any_sync(WHOLE_WARP, open)) return;
    REAL best = INF, second = INF;
    int winner = 0;
    const auto offer = [&](int j, REAL cost) {
        if (cost < best || (WIDE && cost == best && j < winner)) winner = j;
        second = min(second, max(best, cost));
        best = min(best, cost);
    };
    each_cost(n, k, d, X, centres, offer);
    for (int step = TEAM / 2; step; step /= 2) {
        second = min(second, __shfl_xor_sync(WHOLE_WARP, second, step));
        const int other_winner = __shfl_xor_sync(WHOLE_WARP, winner, step);
        offer(other_winner, __shfl_xor_sync(WHOLE_WARP, best, step));
    }
    // A row that could have stayed is measured all the same, and a fresh margin lasts longer.
    if (!writes) return;
    const double near = best, far = second;
    labels[row] = winner;
    values[row] = travel ? sqrt(far) * (1 - slack) - sqrt(near) * (1 + slack) + travel[winner] : near;
}
