// Rust's operations in CUDA C. Each `op_` function is the twin of the host function of that name.
// Integers are computed unsigned and at least 32 bits wide, so nothing here is undefined.

// Unused variables, unreachable statements and comparisons of unsigned integers with zero are
// rustc's to report.
#pragma nv_diag_suppress 111, 128, 177, 186, 550

#define RS_FN __device__ __forceinline__
#define RS_OP template <class T> RS_FN

namespace rs {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;

// Faults

enum Cause { INDEX, BACKWARDS, PAST_END, DIVIDE, REMAINDER, STEP, CLAMP, LENGTHS };
struct Site { u64* status; u32 code; };

RS_FN void require(bool holds, Site site, Cause cause, u64 a = 0, u64 b = 0) {
  if (__builtin_expect(holds, 1)) return;
  if (atomicCAS(site.status, 0ull, u64(site.code + cause)) == 0) {
    site.status[1] = a;
    site.status[2] = b;
  }
#ifdef __CUDA_ARCH__
  asm volatile("exit;" ::: "memory");
  // Never reached. With `__builtin_unreachable` here, NVRTC 12.9 spins for ever on some loops.
  __trap();
#else
  imbrex_exit_thread();
#endif
}

// Arguments

RS_OP T* global(u64 address) {
#ifdef __CUDA_ARCH__
  return static_cast<T*>(__cvta_global_to_generic(address));
#else
  return reinterpret_cast<T*>(address);
#endif
}

RS_OP T scalar(const u64* words) {
  // Whole words first, since a copy of bytes would load them one at a time.
  u64 whole[(sizeof(T) + 7) / 8];
#pragma unroll
  for (u32 k = 0; k < sizeof(whole) / 8; ++k) whole[k] = words[k];
  T value;
  memcpy(&value, whole, sizeof(T));
  return value;
}

// Types. `&T` is `T*`, `[T]` is `Run<T>` and `&[T]` is `Slice<T>`.

struct Unit {};
template <class T, u64 N> struct Array { using Item = T; static constexpr u64 len = N; T at[N]; };
template <class T> struct Run { T* at; u64 len; };
template <class T> struct Slice { Run<T> run; };
template <class A> struct Tuple1 { A m_0; };
template <class A, class B> struct Tuple2 { A m_0; B m_1; };
template <class A, class B, class C> struct Tuple3 { A m_0; B m_1; C m_2; };
template <class A, class B, class C, class D> struct Tuple4 { A m_0; B m_1; C m_2; D m_3; };

template <class A, class B> struct Same { static constexpr bool yes = false; };
template <class A> struct Same<A, A> { static constexpr bool yes = true; };
template <bool First, class A, class B> struct Pick { using Type = A; };
template <class A, class B> struct Pick<false, A, B> { using Type = B; };
template <class T> struct Kind { static constexpr bool reference = false, array = false; };
template <class T> struct Kind<T*> { static constexpr bool reference = true, array = false; };
template <class T> struct Kind<Slice<T>> { static constexpr bool reference = true, array = false; };
template <class T, u64 N> struct Kind<Array<T, N>> {
  static constexpr bool reference = false, array = true;
};

template <class T> struct Num {
  static constexpr bool real = Same<T, f32>::yes || Same<T, f64>::yes;
  static constexpr bool sign = T(-1) < T(0);
  static constexpr u32 bits = sizeof(T) * 8;
  static constexpr u64 mask = ~0ull >> (64 - bits);
  static constexpr u64 most = sign ? mask >> 1 : mask;
  static constexpr u64 least = sign ? ~most : 0;
};
template <class T> using Wide = typename Pick<sizeof(T) == 8, u64, u32>::Type;
template <class T> using Unsigned =
    typename Pick<sizeof(T) == 1, u8, typename Pick<sizeof(T) == 2, u16, Wide<T>>::Type>::Type;

// References

RS_OP T& deref(T* reference) { return *reference; }
RS_OP Run<T>& deref(Slice<T>& reference) { return reference.run; }
RS_OP T* borrow(T& place) { return &place; }
RS_OP Slice<T> borrow(Run<T>& place) { return {place}; }

// What is behind any number of references.
RS_OP auto& peel(T& place) {
  if constexpr (Kind<T>::reference) return peel(deref(place));
  else return place;
}

RS_OP Run<T> whole(Run<T>& run) { return run; }
template <class T, u64 N> RS_FN Run<T> whole(Array<T, N>& array) { return {array.at, N}; }

// Rust's coercions: `&&T` to `&T`, and `&[T; N]` to `&[T]`.
template <class To, class From> RS_FN To coerce(From& from) {
  if constexpr (Same<To, From>::yes) return from;
  else if constexpr (Kind<From>::array) return To{whole(from)};
  else return coerce<To>(*from);
}
template <class To, class From> RS_FN void assign(To& to, From& from) { to = coerce<To>(from); }

// A part that a pattern names: a reference to it if the pattern met a reference, or else a copy.
template <class Whole, class Part> RS_FN auto project(Whole&, Part& part) {
  if constexpr (Kind<Whole>::reference) return &part;
  else return part;
}
RS_OP T like(T, u64 literal) { return T(literal); }

// Arrays and slices

RS_OP T& op_at(Run<T> run, u64 index, Site site) {
  require(index < run.len, site, INDEX, index, run.len);
  return run.at[index];
}
RS_OP Run<T> op_part(Run<T> run, u64 start, u64 end, Site site) {
  require(end <= run.len, site, PAST_END, end, run.len);
  require(start <= end, site, BACKWARDS, start, end);
  return {run.at + start, end - start};
}
RS_OP Unit op_swap(Run<T> run, u64 a, u64 b, Site site) {
  T& first = op_at(run, a, site);
  T& second = op_at(run, b, site);
  T kept = first;
  first = second;
  second = kept;
  return {};
}
template <class T, class V> RS_FN Unit op_fill(Run<T> run, V value) {
  for (u64 k = 0; k < run.len; ++k) assign(run.at[k], value);
  return {};
}
template <class T, class V> RS_FN Unit op_copy_from_slice(Run<T> run, V& source, Site site) {
  Run<T> from = whole(peel(source));
  require(from.len == run.len, site, LENGTHS, from.len, run.len);
  for (u64 k = 0; k < run.len; ++k) run.at[k] = from.at[k];
  return {};
}

// Iterators. If there are `any` items, they are `get(0)` to `get(last)`: a count could overflow.

template <class Get> struct Iter { bool any; u64 last; Get get; };
template <class Get> RS_FN Iter<Get> iter(bool any, u64 last, Get get) { return {any, last, get}; }

RS_OP auto it_range_inclusive(T start, T end) {
  return iter(start <= end, u64(end) - u64(start), [=](u64 k) { return T(u64(start) + k); });
}
RS_OP auto it_range(T start, T end) {
  auto closed = it_range_inclusive(start, end);
  return iter(start < end, closed.last - 1, closed.get);
}
RS_OP auto it_each(T& sequence) {
  auto run = whole(peel(sequence));
  return iter(run.len != 0, run.len - 1, [=](u64 k) {
    if constexpr (Kind<T>::array) return run.at[k];
    else return run.at + k;
  });
}
RS_OP auto it_rev(T it) {
  return iter(it.any, it.last, [=](u64 k) { return it.get(it.last - k); });
}
RS_OP auto it_copied(T it) { return iter(it.any, it.last, [=](u64 k) { return *it.get(k); }); }
RS_OP auto it_enumerate(T it) {
  return iter(it.any, it.last, [=](u64 k) { return Tuple2<u64, decltype(it.get(k))>{k, it.get(k)}; });
}
RS_OP auto it_step_by(T it, u64 step, Site site) {
  require(step != 0, site, STEP);
  return iter(it.any, it.last / step, [=](u64 k) { return it.get(k * step); });
}
RS_OP auto it_skip(T it, u64 n) {
  return iter(it.any && n <= it.last, it.last - n, [=](u64 k) { return it.get(k + n); });
}
RS_OP auto it_take(T it, u64 n) {
  return iter(it.any && n != 0, n - 1 < it.last ? n - 1 : it.last, it.get);
}
template <class A, class B> RS_FN auto it_zip(A a, B b) {
  return iter(a.any && b.any, a.last < b.last ? a.last : b.last, [=](u64 k) {
    return Tuple2<decltype(a.get(k)), decltype(b.get(k))>{a.get(k), b.get(k)};
  });
}

// Floats

#define RS_MATH1(name, c) \
  RS_FN f32 op_##name(f32 a) { return ::c##f(a); } \
  RS_FN f64 op_##name(f64 a) { return ::c(a); }
#define RS_MATH2(name, c) \
  RS_FN f32 op_##name(f32 a, f32 b) { return ::c##f(a, b); } \
  RS_FN f64 op_##name(f64 a, f64 b) { return ::c(a, b); }
RS_MATH1(sqrt, sqrt) RS_MATH1(cbrt, cbrt) RS_MATH1(fabs, fabs)
RS_MATH1(floor, floor) RS_MATH1(ceil, ceil) RS_MATH1(trunc, trunc)
RS_MATH1(round, round) RS_MATH1(round_ties_even, rint)
RS_MATH1(exp, exp) RS_MATH1(exp2, exp2) RS_MATH1(exp_m1, expm1)
RS_MATH1(ln, log) RS_MATH1(ln_1p, log1p) RS_MATH1(log2, log2) RS_MATH1(log10, log10)
RS_MATH1(sin, sin) RS_MATH1(cos, cos) RS_MATH1(tan, tan)
RS_MATH1(asin, asin) RS_MATH1(acos, acos) RS_MATH1(atan, atan)
RS_MATH1(sinh, sinh) RS_MATH1(cosh, cosh) RS_MATH1(tanh, tanh)
RS_MATH1(asinh, asinh) RS_MATH1(acosh, acosh) RS_MATH1(atanh, atanh)
RS_MATH2(powf, pow) RS_MATH2(atan2, atan2) RS_MATH2(hypot, hypot)
RS_MATH2(copysign, copysign) RS_MATH2(fmod, fmod)

RS_FN f32 op_mul_add(f32 a, f32 b, f32 c) { return ::fmaf(a, b, c); }
RS_FN f64 op_mul_add(f64 a, f64 b, f64 c) { return ::fma(a, b, c); }
RS_FN u32 op_to_bits(f32 a) { return __float_as_uint(a); }
RS_FN u64 op_to_bits(f64 a) { return u64(__double_as_longlong(a)); }
RS_FN f32 op_from_bits(u32 bits) { return __uint_as_float(bits); }
RS_FN f64 op_from_bits(u64 bits) { return __longlong_as_double(i64(bits)); }
RS_FN f32 op_to_degrees(f32 a) { return a * 57.2957795130823208767981548141051703f; }
RS_FN f64 op_to_degrees(f64 a) { return a * (180.0 / 3.14159265358979323846); }
RS_OP T op_to_radians(T a) { return a * (T(3.14159265358979323846) / T(180)); }
RS_OP T op_fract(T a) { return a - op_trunc(a); }
RS_OP T op_recip(T a) { return T(1) / a; }
RS_OP T op_log(T a, T base) { return op_ln(a) / op_ln(base); }
RS_OP Tuple2<T, T> op_sin_cos(T a) { return {op_sin(a), op_cos(a)}; }
RS_OP bool op_is_nan(T a) { return a != a; }
RS_OP bool op_is_finite(T a) { return op_fabs(a) < T(op_from_bits(0x7f800000u)); }
RS_OP bool op_is_infinite(T a) { return op_fabs(a) == T(op_from_bits(0x7f800000u)); }
RS_OP bool op_is_sign_negative(T a) { return op_to_bits(a) >> (Num<T>::bits - 1) != 0; }
RS_OP bool op_is_sign_positive(T a) { return !op_is_sign_negative(a); }

// Arithmetic

#define RS_WRAPPING(name, op) \
  RS_OP T op_##name(T a, T b) { \
    if constexpr (Num<T>::real) return a op b; \
    else return T(Wide<T>(a) op Wide<T>(b)); \
  } \
  RS_OP T op_wrapping_##name(T a, T b) { return op_##name(a, b); }
RS_WRAPPING(add, +) RS_WRAPPING(sub, -) RS_WRAPPING(mul, *)

#define RS_BINARY(Result, name, op) RS_OP Result op_##name(T a, T b) { return Result(a op b); }
RS_BINARY(T, bitand, &) RS_BINARY(T, bitor, |) RS_BINARY(T, bitxor, ^)
RS_BINARY(bool, eq, ==) RS_BINARY(bool, ne, !=) RS_BINARY(bool, lt, <)
RS_BINARY(bool, le, <=) RS_BINARY(bool, gt, >) RS_BINARY(bool, ge, >=)

RS_OP bool negative(T a) {
  if constexpr (Num<T>::sign) return a < 0;
  else return false;
}
RS_OP T op_neg(T a) {
  if constexpr (Num<T>::real) return -a;
  else return op_sub(T(0), a);
}
RS_OP T op_abs(T a) {
  if constexpr (Num<T>::real) return op_fabs(a);
  else return negative(a) ? op_neg(a) : a;
}
RS_OP T op_signum(T a) {
  if constexpr (Num<T>::real) return a != a ? a : op_copysign(T(1), a);
  else return T((a > 0) - (a < 0));
}
RS_OP T op_div(T a, T b, Site site) {
  if constexpr (!Num<T>::real) {
    require(b != 0, site, DIVIDE);
    if (Num<T>::sign && b == T(-1)) return op_neg(a);
  }
  return T(a / b);
}
RS_OP T op_rem(T a, T b, Site site) {
  if constexpr (Num<T>::real) {
    return op_fmod(a, b);
  } else {
    require(b != 0, site, REMAINDER);
    return Num<T>::sign && b == T(-1) ? T(0) : T(a % b);
  }
}
RS_OP T op_div_euclid(T a, T b, Site site) {
  T whole = op_div(a, b, site);
  if constexpr (Num<T>::real) whole = op_trunc(whole);
  if (!negative(op_rem(a, b, site))) return whole;
  return b > 0 ? op_sub(whole, T(1)) : op_add(whole, T(1));
}
RS_OP T op_rem_euclid(T a, T b, Site site) {
  T rest = op_rem(a, b, site);
  return negative(rest) ? op_add(rest, op_abs(b)) : rest;
}
RS_OP T op_div_ceil(T a, T b, Site site) {
  T whole = op_div(a, b, site);
  return op_add(whole, T(op_mul(whole, b) != a));
}
RS_OP T op_min(T a, T b) { return b < a || a != a ? b : a; }
RS_OP T op_max(T a, T b) { return b > a || a != a ? b : a; }
RS_OP T op_clamp(T a, T low, T high, Site site) {
  require(low <= high, site, CLAMP);
  if (a < low) a = low;
  return a > high ? high : a;
}
RS_OP T op_pow(T base, u32 n) {
  T product = 1;
  for (; n != 0; n >>= 1) {
    if (n & 1) product = op_mul(product, base);
    base = op_mul(base, base);
  }
  return product;
}
RS_OP T op_powi(T a, i32 n) {
  T product = op_pow(a, u32(op_abs(n)));
  return n < 0 ? T(1) / product : product;
}

// Integers

RS_FN bool op_not(bool a) { return !a; }
RS_OP T op_not(T a) { return T(~a); }
template <class T, class N> RS_FN T op_shl(T a, N n) {
  return T(Wide<T>(a) << (u32(n) & (Num<T>::bits - 1)));
}
template <class T, class N> RS_FN T op_shr(T a, N n) {
  return T(a >> (u32(n) & (Num<T>::bits - 1)));
}
RS_OP T op_wrapping_div(T a, T b, Site site) { return op_div(a, b, site); }
RS_OP T op_wrapping_rem(T a, T b, Site site) { return op_rem(a, b, site); }
RS_OP T op_wrapping_neg(T a) { return op_neg(a); }
RS_OP T op_wrapping_abs(T a) { return op_abs(a); }
RS_OP T op_wrapping_pow(T a, u32 n) { return op_pow(a, n); }
RS_OP T op_wrapping_shl(T a, u32 n) { return op_shl(a, n); }
RS_OP T op_wrapping_shr(T a, u32 n) { return op_shr(a, n); }
RS_OP Unsigned<T> op_unsigned_abs(T a) { return Unsigned<T>(op_abs(a)); }
RS_OP Unsigned<T> op_abs_diff(T a, T b) { return Unsigned<T>(a < b ? op_sub(b, a) : op_sub(a, b)); }
RS_OP T limit(bool low) { return low ? T(Num<T>::least) : T(Num<T>::most); }
RS_OP T op_saturating_add(T a, T b) {
  T sum = op_add(a, b);
  return (sum < a) == negative(b) ? sum : limit<T>(negative(b));
}
RS_OP T op_saturating_sub(T a, T b) {
  T rest = op_sub(a, b);
  return (rest > a) == negative(b) ? rest : limit<T>(!negative(b));
}
RS_OP T op_saturating_mul(T a, T b) {
  bool low = negative(a) != negative(b);
  Wide<T> x = op_unsigned_abs(a), y = op_unsigned_abs(b), room = op_unsigned_abs(limit<T>(low));
  return x != 0 && y > room / x ? limit<T>(low) : op_mul(a, b);
}
RS_OP T op_rotate_left(T a, u32 n) {
  return T(op_shl(Unsigned<T>(a), n) | op_shr(Unsigned<T>(a), 0u - n));
}
RS_OP T op_rotate_right(T a, u32 n) { return op_rotate_left(a, 0u - n); }
RS_OP u32 op_count_ones(T a) {
  if constexpr (sizeof(T) == 8) return __popcll(u64(a));
  else return __popc(Unsigned<T>(a));
}
RS_OP u32 op_count_zeros(T a) { return op_count_ones(op_not(a)); }
RS_OP u32 op_leading_zeros(T a) {
  if constexpr (sizeof(T) == 8) return __clzll(i64(a));
  else return __clz(i32(Unsigned<T>(a))) - (32 - Num<T>::bits);
}
RS_OP u32 op_trailing_zeros(T a) { return op_count_ones(T(op_not(a) & op_sub(a, T(1)))); }
RS_OP bool op_is_power_of_two(T a) { return op_count_ones(a) == 1; }
RS_OP bool op_is_multiple_of(T a, T b) { return (b == 0 ? a : a % b) == 0; }
RS_OP T op_swap_bytes(T a) {
  Wide<T> from = Wide<T>(a), to = 0;
  for (u32 k = 0; k < sizeof(T); ++k, from >>= 8) to = to << 8 | (from & 0xff);
  return T(to);
}
RS_OP T op_reverse_bits(T a) {
  u64 x = u64(op_swap_bytes(a));
  x = (x & 0x0f0f0f0f0f0f0f0full) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0full);
  x = (x & 0x3333333333333333ull) << 2 | (x >> 2 & 0x3333333333333333ull);
  return T((x & 0x5555555555555555ull) << 1 | (x >> 1 & 0x5555555555555555ull));
}

// `as`. A float saturates on its way to an integer, and NaN gives 0.
template <class To, class From> RS_FN To cast(From a) {
  if constexpr (Num<From>::real && !Num<To>::real) {
    if (a != a) return 0;
    if (a <= From(limit<To>(true))) return limit<To>(true);
    if (a >= From(limit<To>(false))) return limit<To>(false);
  }
  return To(a);
}

}  // namespace rs
