// The least or greatest of n values at each index. A thread owns one value, which is not NaN.

#include "common.cuh"

__device__ inline void move(int* target, int value, bool down) {
    down ? atomicMin(target, value) : atomicMax(target, value);
}

// Numbers order as their bits do while the sign is clear, and in reverse once it is set.
__device__ inline void move(double* target, double value, bool down) {
    const long long bits = __double_as_longlong(value);
    if (bits >= 0) {
        down ? atomicMin((long long*)target, bits) : atomicMax((long long*)target, bits);
    } else {
        unsigned long long *reversed = (unsigned long long*)target, pattern = bits;
        down ? atomicMax(reversed, pattern) : atomicMin(reversed, pattern);
    }
}

extern "C" __global__ void move_at(
    long long n, VALUE* targets, const INDEX* indices, const VALUE* values, bool down
) {
    const long long i = thread_number();
    if (i >= n) return;
    VALUE* const target = targets + indices[i];
    const VALUE held = current(target);
    if (down ? values[i] < held : values[i] > held) move(target, values[i], down);
}
