// What generated formulas are made of. Plain C++ with no headers, for NVRTC, HIPRTC and hosts.
// Each function has a twin in arrays.py that must give the same bits.
#ifndef WB_INLINE
#define WB_INLINE static __device__ inline
#endif

typedef long long i64;
typedef unsigned long long u64;
struct f16 { unsigned short bits; };
struct bf16 { unsigned short bits; };
struct e4m3 { unsigned char bits; };
struct e5m2 { unsigned char bits; };
struct b8 { unsigned char bits; };
struct alignas(8) c64 { float re, im; };
struct alignas(16) c128 { double re, im; };

template <class To, class From> WB_INLINE To wb_bits(From from) {
  union { From from; To to; } both = {from};
  return both.to;
}

// Integers wrap, and divide as in Python. Dividing by zero gives zero, for `where` to discard.
WB_INLINE i64 wb_add(i64 a, i64 b) { return (u64)a + (u64)b; }
WB_INLINE i64 wb_sub(i64 a, i64 b) { return (u64)a - (u64)b; }
WB_INLINE i64 wb_mul(i64 a, i64 b) { return (u64)a * (u64)b; }
WB_INLINE i64 wb_neg(i64 a) { return 0 - (u64)a; }
WB_INLINE i64 wb_abs(i64 a) { return a < 0 ? wb_neg(a) : a; }
WB_INLINE i64 wb_floordiv(i64 a, i64 b) {
  if (b == 0) return 0;
  if (((u64)a | (u64)b) >> 32 == 0) return (unsigned)a / (unsigned)b;  // much faster on a GPU
  if (b == -1) return wb_neg(a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
WB_INLINE i64 wb_mod(i64 a, i64 b) {
  if (b == 0 || b == -1) return 0;
  if (((u64)a | (u64)b) >> 32 == 0) return (unsigned)a % (unsigned)b;
  i64 rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// Integers that may need all 64 bits for their size come with floats, which tell their signs.
WB_INLINE double wb_real(i64 a, double roughly) {
  const double large = 4611686018427387904.0;
  return roughly > large ? (double)(u64)a : roughly < -large ? 0.0 - (u64)wb_neg(a) : (double)a;
}
WB_INLINE i64 wb_floordiv(i64 a, i64 b, double real_a, double real_b) {
  u64 x = real_a < 0 ? wb_neg(a) : a, y = real_b < 0 ? wb_neg(b) : b;
  if (y == 0) return 0;
  return (real_a < 0) == (real_b < 0) ? x / y : 0 - x / y - (x % y != 0);
}
WB_INLINE i64 wb_mod(i64 a, i64 b, double real_a, double real_b) {
  return wb_sub(a, wb_mul(wb_floordiv(a, b, real_a, real_b), b));
}

WB_INLINE double wb_add(double a, double b) { return a + b; }
WB_INLINE double wb_sub(double a, double b) { return a - b; }
WB_INLINE double wb_mul(double a, double b) { return a * b; }
WB_INLINE double wb_neg(double a) { return -a; }
WB_INLINE double wb_abs(double a) { return fabs(a); }
WB_INLINE double wb_mod(double a, double b) {
  double rest = fmod(a, b);
  if (rest == 0) return copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}
WB_INLINE double wb_floordiv(double a, double b) {
  if (b == 0) return a / b;
  double rest = fmod(a, b);
  double times = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
  if (times == 0) return copysign(0.0, a / b);
  return floor(times) + (times - floor(times) > 0.5);
}

WB_INLINE c128 wb_add(c128 a, c128 b) { return {a.re + b.re, a.im + b.im}; }
WB_INLINE c128 wb_sub(c128 a, c128 b) { return {a.re - b.re, a.im - b.im}; }
WB_INLINE c128 wb_mul(c128 a, c128 b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
WB_INLINE c128 wb_neg(c128 a) { return {-a.re, -a.im}; }
WB_INLINE c128 wb_complex(double re, double im = 0) { return {re, im}; }

template <class T> WB_INLINE T wb_min(T a, T b) { return a < b || a != a ? a : b; }
template <class T> WB_INLINE T wb_max(T a, T b) { return a > b || a != a ? a : b; }

template <class T> WB_INLINE T wb_squaring(T base, i64 exponent) {
  T result = 1;
  for (u64 rest = wb_abs(exponent); rest; rest >>= 1, base = wb_mul(base, base))
    if (rest & 1) result = wb_mul(result, base);
  return result;
}
WB_INLINE i64 wb_power(i64 a, i64 n) { return n < 0 && wb_abs(a) != 1 ? 0 : wb_squaring(a, n); }
WB_INLINE double wb_power(double a, i64 n) {
  return n < 0 ? 1 / wb_squaring(a, n) : wb_squaring(a, n);
}

WB_INLINE i64 wb_int(double a) {
  const double limit = 9223372036854775808.0;
  return a != a ? 0 : a >= limit ? (i64)(~0ull >> 1) : a <= -limit ? (i64)(1ull << 63) : (i64)a;
}

WB_INLINE double wb_exp(double x) {
  if (x != x) return x;
  x = wb_min(wb_max(x, -800.0), 800.0);
  double k = floor(x * WB_LOG2_E + 0.5), r = (x - k * WB_LN2_HIGH) - k * WB_LN2_LOW, series = 1;
  for (int n = WB_EXP_TERMS; n > 0; n--) series = 1 + series * r / n;
  return ldexp(series, (int)k);
}

WB_INLINE u64 wb_mix(u64 z) {
  z = (z ^ (z >> 30)) * WB_MIXER_0;
  z = (z ^ (z >> 27)) * WB_MIXER_1;
  return z ^ (z >> 31);
}
WB_INLINE double wb_random(i64 seed, i64 i) {
  u64 bits = wb_mix(wb_mix(seed + WB_RANDOM_STEP) + i * WB_RANDOM_STEP);
  return wb_min((double)(bits >> 11) / 9007199254740992.0, WB_RANDOM_MAX);
}

// Elements widen to int64, float64 or complex128 when read.
template <class T> WB_INLINE i64 wb_load(T a) { return (i64)a; }
WB_INLINE i64 wb_load(b8 a) { return a.bits != 0; }
WB_INLINE double wb_load(float a) { return a; }
WB_INLINE double wb_load(double a) { return a; }
WB_INLINE c128 wb_load(c64 a) { return {a.re, a.im}; }
WB_INLINE double wb_load(f16 a) {
  int exponent = a.bits >> 10 & 31, fraction = a.bits & 1023;
  double size = exponent == 31 ? wb_bits<double>(0x7FFull << 52 | (u64)fraction << 42)
              : exponent ? ldexp(1024.0 + fraction, exponent - 25) : ldexp((double)fraction, -24);
  return a.bits >> 15 ? -size : size;
}
WB_INLINE double wb_load(bf16 a) { return wb_bits<float>((unsigned)a.bits << 16); }
WB_INLINE double wb_load(e5m2 a) { return wb_load(f16{(unsigned short)(a.bits << 8)}); }
WB_INLINE double wb_load(e4m3 a) {
  int size = a.bits & 127, as_half = size == 127 ? 0x7E00 : size << 7;  // which is 256 times less
  return 256 * wb_load(f16{(unsigned short)((a.bits & 128) << 8 | as_half)});
}

// They round once when stored, and every NaN gets the same bits.
WB_INLINE double wb_float64(double a) { return a != a ? wb_bits<double>(0x7FF8ull << 48) : a; }
WB_INLINE float wb_float32(i64 a) { return (float)a; }
WB_INLINE float wb_float32(double a) {
  float rounded = (float)a;
  return rounded != rounded ? wb_bits<float>(0x7FC00000u) : rounded;
}
WB_INLINE int wb_narrow(double a, int exponent_bits, int fraction_bits, int overflow, int nan) {
  if (a != a) return nan;
  double size = wb_min(fabs(a), 1e300);
  int least = 2 - (1 << (exponent_bits - 1));
  int exponent = wb_max((int)(wb_bits<u64>(size) >> 52) - 1023, least);
  int units = (int)rint(ldexp(size, fraction_bits - exponent));  // a carry lands in the exponent
  int sign = (int)(wb_bits<u64>(a) >> 63) << (exponent_bits + fraction_bits);
  return sign | wb_min(((exponent - least) << fraction_bits) + units, overflow);
}
WB_INLINE f16 wb_float16(double a) { return {(unsigned short)wb_narrow(a, 5, 10, 0x7C00, 0x7E00)}; }
WB_INLINE bf16 wb_bfloat16(double a) { return {(unsigned short)wb_narrow(a, 8, 7, 0x7F80, 0x7FC0)}; }
WB_INLINE e4m3 wb_float8_e4m3fn(double a) { return {(unsigned char)wb_narrow(a, 4, 3, 0x7F, 0x7F)}; }
WB_INLINE e5m2 wb_float8_e5m2(double a) { return {(unsigned char)wb_narrow(a, 5, 2, 0x7C, 0x7E)}; }
WB_INLINE b8 wb_bool(i64 a) { return {(unsigned char)(a != 0)}; }
WB_INLINE c64 wb_complex64(c128 a) { return {wb_float32(a.re), wb_float32(a.im)}; }
WB_INLINE c128 wb_complex128(c128 a) { return {wb_float64(a.re), wb_float64(a.im)}; }

// Whether an element passes. A negative atol asks for the same bits.
template <class T> WB_INLINE bool wb_matches(T got, T expected, double atol, double rtol) {
  if (got == expected || atol < 0) return got == expected;
  u64 error = (u64)wb_max(got, expected) - (u64)wb_min(got, expected);
  return (double)error <= atol + rtol * fabs((double)expected);
}
WB_INLINE bool wb_matches(double got, double expected, double atol, double rtol) {
  if (wb_bits<u64>(got) == wb_bits<u64>(expected) || (got != got && expected != expected))
    return true;
  double error = fabs(got - expected);
  return atol >= 0 && error <= 1.7976931348623157e308 && error <= atol + rtol * fabs(expected);
}
WB_INLINE bool wb_matches(float got, float expected, double atol, double rtol) {
  return wb_bits<unsigned>(got) == wb_bits<unsigned>(expected) ||
         wb_matches((double)got, (double)expected, atol, rtol);
}
WB_INLINE bool wb_matches(f16 got, f16 expected, double atol, double rtol) {
  return got.bits == expected.bits || wb_matches(wb_load(got), wb_load(expected), atol, rtol);
}
WB_INLINE bool wb_matches(bf16 got, bf16 expected, double atol, double rtol) {
  return got.bits == expected.bits || wb_matches(wb_load(got), wb_load(expected), atol, rtol);
}
WB_INLINE bool wb_matches(e4m3 got, e4m3 expected, double atol, double rtol) {
  return got.bits == expected.bits || wb_matches(wb_load(got), wb_load(expected), atol, rtol);
}
WB_INLINE bool wb_matches(e5m2 got, e5m2 expected, double atol, double rtol) {
  return got.bits == expected.bits || wb_matches(wb_load(got), wb_load(expected), atol, rtol);
}
WB_INLINE bool wb_matches(b8 got, b8 expected, double atol, double rtol) {
  return got.bits == expected.bits ||
         (atol >= 0 && wb_matches(wb_load(got), wb_load(expected), atol, rtol));
}
WB_INLINE bool wb_matches(c64 got, c64 expected, double atol, double rtol) {
  return wb_matches(got.re, expected.re, atol, rtol) && wb_matches(got.im, expected.im, atol, rtol);
}
WB_INLINE bool wb_matches(c128 got, c128 expected, double atol, double rtol) {
  return wb_matches(got.re, expected.re, atol, rtol) && wb_matches(got.im, expected.im, atol, rtol);
}
