// What most kernels need. Kernels include no system header, so that NVRTC alone compiles them.

#define INF __longlong_as_double(0x7ff0000000000000LL)

constexpr unsigned WHOLE_WARP = 0xffffffffu;

// This thread's number in a one-dimensional launch.
__device__ inline long long thread_number() {
    return (long long)blockIdx.x * blockDim.x + threadIdx.x;
}
