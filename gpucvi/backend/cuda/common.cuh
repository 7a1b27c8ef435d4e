// What most kernels need. Kernels include no system header, so that NVRTC alone compiles them.

#define INF __longlong_as_double(0x7ff0000000000000LL)

constexpr unsigned WHOLE_WARP = 0xffffffffu;

// This thread's number in a one-dimensional launch.
__device__ inline long long thread_number() {
    return (long long)blockIdx.x * blockDim.x + threadIdx.x;
}

// Read a value that other threads are moving one way. A stale one can cost work, but skips none.
template <class Value>
__device__ inline Value current(const Value* shared) {
    return *(const volatile Value*)shared;
}

// The sum of one value from each thread of a whole warp, added by halves.
__device__ inline double add_warp(double value) {
    for (int step = 16; step; step /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, step);
    return value;
}
