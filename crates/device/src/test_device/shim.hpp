// As much of CUDA C as runs one thread at a time. It includes nothing, so it compiles quickly.

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __align__(n) __attribute__((aligned(n)))

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;

#define IMBREX_VECTORS(name, T)                                                    \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                             \
    struct name##3 { T x, y, z; };                                                 \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };  \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                     \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }             \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
IMBREX_VECTORS(uchar, unsigned char)
IMBREX_VECTORS(int, int)
IMBREX_VECTORS(uint, unsigned)
IMBREX_VECTORS(longlong, long long)
IMBREX_VECTORS(ulonglong, unsigned long long)
IMBREX_VECTORS(float, float)
IMBREX_VECTORS(double, double)
typedef uint3 dim3;

static __thread uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

extern "C" {
void* memcpy(void*, const void*, size_t) noexcept;
void* memset(void*, int, size_t) noexcept;
int printf(const char*, ...);
int abs(int) noexcept;
long labs(long) noexcept;
long long llabs(long long) noexcept;
__attribute__((returns_twice)) int _setjmp(void*);
__attribute__((noreturn)) void _longjmp(void*, int);
}
inline long abs(long x) { return labs(x); }
inline long long abs(long long x) { return llabs(x); }
inline float abs(float x) { return __builtin_fabsf(x); }
inline double abs(double x) { return __builtin_fabs(x); }

// What <math.h> declares, with C++'s overloads for float.
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define HUGE_VAL __builtin_inf()
#define HUGE_VALF __builtin_inff()
#define M_E 2.7182818284590452354
#define M_PI 3.14159265358979323846
#define IMBREX_MATH(name, Double, Float, doubles, floats, ...) \
    extern "C" Double name doubles noexcept;                   \
    extern "C" Float name##f floats noexcept;                  \
    inline Float name floats { return name##f(__VA_ARGS__); }
#define IMBREX_ONE(f)                                       \
    IMBREX_MATH(f, double, float, (double), (float x), x)   \
    template <class T> double f(T x) { return f(double(x)); }
#define IMBREX_TWO(f)                                                          \
    IMBREX_MATH(f, double, float, (double, double), (float x, float y), x, y)  \
    template <class T, class U> double f(T x, U y) { return f(double(x), double(y)); }
#define IMBREX_TO(T, f) IMBREX_MATH(f, T, T, (double), (float x), x)
#define IMBREX_WITH(T, f) IMBREX_MATH(f, double, float, (double, T), (float x, T y), x, y)
IMBREX_ONE(acos) IMBREX_ONE(asin) IMBREX_ONE(atan) IMBREX_ONE(cos) IMBREX_ONE(sin) IMBREX_ONE(tan)
IMBREX_ONE(acosh) IMBREX_ONE(asinh) IMBREX_ONE(atanh) IMBREX_ONE(cosh) IMBREX_ONE(sinh)
IMBREX_ONE(tanh) IMBREX_ONE(exp) IMBREX_ONE(exp2) IMBREX_ONE(expm1) IMBREX_ONE(log)
IMBREX_ONE(log10) IMBREX_ONE(log1p) IMBREX_ONE(log2) IMBREX_ONE(logb) IMBREX_ONE(cbrt)
IMBREX_ONE(fabs) IMBREX_ONE(sqrt) IMBREX_ONE(erf) IMBREX_ONE(erfc) IMBREX_ONE(lgamma)
IMBREX_ONE(tgamma) IMBREX_ONE(ceil) IMBREX_ONE(floor) IMBREX_ONE(nearbyint) IMBREX_ONE(rint)
IMBREX_ONE(round) IMBREX_ONE(trunc)
IMBREX_TWO(atan2) IMBREX_TWO(hypot) IMBREX_TWO(pow) IMBREX_TWO(fmod) IMBREX_TWO(remainder)
IMBREX_TWO(copysign) IMBREX_TWO(nextafter) IMBREX_TWO(fdim) IMBREX_TWO(fmax) IMBREX_TWO(fmin)
IMBREX_TO(int, ilogb) IMBREX_TO(long, lrint) IMBREX_TO(long, lround)
IMBREX_TO(long long, llrint) IMBREX_TO(long long, llround)
IMBREX_WITH(int, ldexp) IMBREX_WITH(int, scalbn) IMBREX_WITH(int*, frexp)
IMBREX_MATH(modf, double, float, (double, double*), (float x, float* y), x, y)
IMBREX_MATH(fma, double, float, (double, double, double), (float x, float y, float z), x, y, z)
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> bool signbit(T x) { return __builtin_signbit(x); }

// CUDA's own functions.
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
template <class T, class U> auto min(T a, U b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class T, class U> auto max(T a, U b) -> decltype(a + b) { return b > a || a != a ? b : a; }
template <class T> T __ldg(const T* at) { return *at; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline void __threadfence() {}

#define IMBREX_BITS(name, To, From) \
    inline To name(From from) { To to; __builtin_memcpy(&to, &from, sizeof to); return to; }
IMBREX_BITS(__float_as_int, int, float)
IMBREX_BITS(__int_as_float, float, int)
IMBREX_BITS(__float_as_uint, unsigned, float)
IMBREX_BITS(__uint_as_float, float, unsigned)
IMBREX_BITS(__double_as_longlong, long long, double)
IMBREX_BITS(__longlong_as_double, double, long long)

// A device runs one thread at a time, so these need not be atomic.
#define IMBREX_ATOMIC(name, result) \
    template <class T, class U> T name(T* at, U value) { T old = *at, x = value; *at = result; return old; }
IMBREX_ATOMIC(atomicAdd, old + x)
IMBREX_ATOMIC(atomicSub, old - x)
IMBREX_ATOMIC(atomicExch, x)
IMBREX_ATOMIC(atomicMin, min(old, x))
IMBREX_ATOMIC(atomicMax, max(old, x))
IMBREX_ATOMIC(atomicAnd, old & x)
IMBREX_ATOMIC(atomicOr, old | x)
IMBREX_ATOMIC(atomicXor, old ^ x)
template <class T, class U, class V> T atomicCAS(T* at, U expected, V value) {
    T old = *at;
    if (old == T(expected)) *at = value;
    return old;
}

namespace imbrex_shim {

// The same as `Plan` in compiler.rs.
struct Plan {
    uint3 grid, block;
    unsigned long long blocks, first, stride;
    const void* const* params;
};

enum { EXITED = 1, TRAPPED = 2 };
// Larger than a jmp_buf on any platform.
alignas(16) static __thread long long between_threads[128];
static __thread unsigned long long blocks_left, next_block;

// Goes to the next thread: backwards within a block, and from block to block by a stride.
inline bool advance(const Plan* plan) {
    if (threadIdx.x--) return true;
    threadIdx.x = blockDim.x - 1;
    if (threadIdx.y--) return true;
    threadIdx.y = blockDim.y - 1;
    if (threadIdx.z--) return true;
    threadIdx.z = blockDim.z - 1;
    if (!blocks_left--) return false;
    unsigned long long line = next_block / gridDim.x;
    blockIdx = {unsigned(next_block % gridDim.x), unsigned(line % gridDim.y), unsigned(line / gridDim.y)};
    next_block = (next_block + plan->stride) % plan->blocks;
    return true;
}

template <size_t... I> struct Places {};
template <size_t N, size_t... I> struct Below : Below<N - 1, N - 1, I...> {};
template <size_t... I> struct Below<0, I...> { typedef Places<I...> type; };

template <auto kernel, class... A, size_t... I>
__attribute__((noinline)) void threads(void (*)(A...), const Plan* plan, Places<I...>) {
    while (advance(plan)) kernel(*static_cast<const A*>(plan->params[I])...);
}

// Whether every thread ended without a trap.
template <auto kernel, class... A> bool run(void (*type)(A...), const Plan* plan) {
    gridDim = plan->grid, blockDim = plan->block, threadIdx = {0, 0, 0};
    blocks_left = plan->blocks, next_block = plan->first;
    if (_setjmp(between_threads) == TRAPPED) return false;
    threads<kernel>(type, plan, typename Below<sizeof...(A)>::type());
    return true;
}

// The number of parameters, and then the size of each.
template <class... A> const size_t* sizes(void (*)(A...)) {
    static const size_t all[] = {sizeof...(A), sizeof(A)...};
    return all;
}

}

[[noreturn]] inline void imbrex_exit_thread() { _longjmp(imbrex_shim::between_threads, imbrex_shim::EXITED); }
[[noreturn]] inline void __trap() { _longjmp(imbrex_shim::between_threads, imbrex_shim::TRAPPED); }

#define IMBREX_EXPORT extern "C" __attribute__((visibility("default")))
#define IMBREX_TRAMPOLINE(name, kernel)                                                       \
    IMBREX_EXPORT const size_t* imbrex_sizes_##name() { return imbrex_shim::sizes(kernel); }  \
    IMBREX_EXPORT bool imbrex_run_##name(const imbrex_shim::Plan* plan) {                     \
        return imbrex_shim::run<kernel>(kernel, plan);                                        \
    }
