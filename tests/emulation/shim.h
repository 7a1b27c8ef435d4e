// CUDA's keywords and built-ins for g++. No system header is included, since NVRTC has none.

// Only shared arrays are left in the section for zeros, whose bounds the linker gives.
static Emulated* emulated __attribute__((section(".data")));
extern char __bss_start[] __attribute__((visibility("hidden")));
extern char _end[] __attribute__((visibility("hidden")));

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static
#define threadIdx (emulated->thread)
#define blockIdx (emulated->block)
#define blockDim (emulated->block_size)
#define gridDim (emulated->grid_size)
constexpr int warpSize = 32;
using size_t = decltype(sizeof 0);

// Calling a kernel with an array of pointers to its arguments, as the driver does.
template <size_t... I> struct EmulatedIndices {};
template <class... Types, size_t... I>
void emulated_call(void (*kernel)(Types...), void** values, EmulatedIndices<I...>) {
    kernel(*(Types*)values[I]...);
}
template <class... Types> void emulated_call(void (*kernel)(Types...), void** values) {
    emulated_call(kernel, values, EmulatedIndices<__integer_pack(sizeof...(Types))...>());
}
#define EMULATED_UNWATCHED __attribute__((no_sanitize("thread")))
#define EMULATED_ENTRY(name)                                                                \
    EMULATED_EXPORT EMULATED_UNWATCHED void enter_##name(Emulated* state, void** values) { \
        emulated = state;                                                                   \
        state->statics = __bss_start, state->statics_end = _end;                            \
        emulated_call(name, values);                                                        \
    }

// What -fsanitize=thread calls, for races.h.
#ifdef __SANITIZE_THREAD__
#define EMULATED_TOUCH(address, size, kind) emulated->touch(address, size, kind)
#define EMULATED_HOOK(name, size, kind, ...)                                       \
    extern "C" EMULATED_UNWATCHED void __tsan_##name(void* address, ##__VA_ARGS__) { \
        EMULATED_TOUCH(address, size, kind);                                       \
    }
#define EMULATED_HOOKS(size)                                                      \
    EMULATED_HOOK(read##size, size, READ) EMULATED_HOOK(write##size, size, WRITE) \
    EMULATED_HOOK(volatile_read##size, size, ATOMIC_READ)                         \
    EMULATED_HOOK(volatile_write##size, size, ATOMIC_WRITE)
EMULATED_HOOKS(1) EMULATED_HOOKS(2) EMULATED_HOOKS(4) EMULATED_HOOKS(8) EMULATED_HOOKS(16)
EMULATED_HOOK(read_range, size, READ, long size) EMULATED_HOOK(write_range, size, WRITE, long size)
extern "C" EMULATED_UNWATCHED void __tsan_init() {}
#else
#define EMULATED_TOUCH(address, size, kind)
#endif

template <class To, class From> To emulated_bits(From value) {
    To result{};
    __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

// Arithmetic.
#define EMULATED_UNARY(name)                                       \
    inline double name(double x) { return __builtin_##name(x); }  \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline float name##f(float x) { return __builtin_##name##f(x); }
#define EMULATED_BINARY(name)                                                  \
    inline double name(double x, double y) { return __builtin_##name(x, y); } \
    inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
    inline float name##f(float x, float y) { return __builtin_##name##f(x, y); }
EMULATED_UNARY(sqrt) EMULATED_UNARY(exp) EMULATED_UNARY(log) EMULATED_UNARY(log1p)
EMULATED_UNARY(fabs) EMULATED_UNARY(floor) EMULATED_UNARY(ceil) EMULATED_UNARY(rint)
EMULATED_BINARY(fmin) EMULATED_BINARY(fmax) EMULATED_BINARY(pow) EMULATED_BINARY(nextafter)
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dsub_rn(double a, double b) { return a - b; }
inline double __dmul_rn(double a, double b) { return a * b; }
template <class A> bool isnan(A x) { return __builtin_isnan(x); }
template <class A> bool isinf(A x) { return __builtin_isinf(x); }
template <class A> bool isfinite(A x) { return __builtin_isfinite(x); }
template <class A> A abs(A x) { return x < 0 ? -x : x; }
template <class A, class B> auto min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) { return b > a || a != a ? b : a; }

// Bits.
inline double __longlong_as_double(long long x) { return emulated_bits<double>(x); }
inline long long __double_as_longlong(double x) { return emulated_bits<long long>(x); }
inline float __int_as_float(int x) { return emulated_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return emulated_bits<float>(x); }
inline int __float_as_int(float x) { return emulated_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return emulated_bits<unsigned>(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
template <class A> A __ldg(const A* address) { return *address; }

// Atomics, which are plain because one thread runs at a time.
#define EMULATED_ATOMIC(name, result)                                            \
    template <class A, class B> EMULATED_UNWATCHED A name(A* address, B given) { \
        EMULATED_TOUCH(address, sizeof(A), ATOMIC_WRITE);                        \
        const A old = *address, value = given;                                   \
        *address = result;                                                       \
        return old;                                                              \
    }
EMULATED_ATOMIC(atomicAdd, old + value) EMULATED_ATOMIC(atomicSub, old - value)
EMULATED_ATOMIC(atomicMin, min(old, value)) EMULATED_ATOMIC(atomicMax, max(old, value))
EMULATED_ATOMIC(atomicAnd, old & value) EMULATED_ATOMIC(atomicOr, old | value)
EMULATED_ATOMIC(atomicExch, value)
template <class A, class B, class C> A atomicCAS(A* address, B expected, C value) {
    const A old = atomicAdd(address, 0);
    return old == A(expected) ? atomicExch(address, value) : old;
}
inline void __threadfence() {}

// Blocks and warps.
inline void __syncthreads() { emulated->meet_block(false); }
inline int __syncthreads_count(int vote) { return emulated->meet_block(vote); }
inline int __syncthreads_or(int vote) { return emulated->meet_block(vote) > 0; }
inline int __syncthreads_and(int vote) { return emulated->meet_block(!vote) == 0; }

// The lanes of `mask` that offer `wanted`.
inline unsigned emulated_match(unsigned mask, unsigned long long own, unsigned long long wanted) {
    unsigned present, found = 0;
    const unsigned long long* values = emulated->meet_warp(mask, own, &present, false);
    for (int lane = 0; lane < 32; lane++) found |= unsigned(values[lane] == wanted) << lane;
    return found & present;
}
inline void __syncwarp(unsigned mask = ~0u) { emulated->meet_warp(mask, 0, &mask, true); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return emulated_match(mask, !!vote, 1); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
template <class A> unsigned __match_any_sync(unsigned mask, A value) {
    const auto own = emulated_bits<unsigned long long>(value);
    return emulated_match(mask, own, own);
}

// A lane that takes no part gives junk.
template <class A> A __shfl_sync(unsigned mask, A value, int source, int width = 32) {
    const unsigned lane = (emulated->lane & -width) | (source & (width - 1));
    unsigned present;
    const auto own = emulated_bits<unsigned long long>(value);
    const auto values = emulated->meet_warp(mask, own, &present, false);
    return emulated_bits<A>(present >> lane & 1 ? values[lane] : 0x7ff7f7f77ff7f7f7ull);
}
template <class A> A __shfl_down_sync(unsigned mask, A value, unsigned step, int width = 32) {
    const unsigned own = emulated->lane % width;
    return __shfl_sync(mask, value, own + step < unsigned(width) ? own + step : own, width);
}
template <class A> A __shfl_up_sync(unsigned mask, A value, unsigned step, int width = 32) {
    const unsigned own = emulated->lane % width;
    return __shfl_sync(mask, value, own >= step ? own - step : own, width);
}
template <class A> A __shfl_xor_sync(unsigned mask, A value, int flipped, int width = 32) {
    const unsigned own = emulated->lane, other = own ^ flipped;
    return __shfl_sync(mask, value, other / width > own / width ? own : other);
}
