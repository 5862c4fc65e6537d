// exp and its kin, to within a few float32 steps. They are our own, since no two libraries round alike.
#ifndef EMBAG_FORMULAS_H
#define EMBAG_FORMULAS_H

#include "../simd.h"

// V8 builds a vector literal anew at each use, in three instructions. This is one load.
#define ALL(value)                                                     \
  __extension__({                                                      \
    static const __f32x4 LANES = {(value), (value), (value), (value)}; \
    *(const volatile v128_t *)&LANES;                                  \
  })

// The terms run from the highest power down.
#define POLYNOMIAL(x, ...)                              \
  __extension__({                                       \
    static const float TERMS[] = {__VA_ARGS__};         \
    polynomial(x, TERMS, sizeof TERMS / sizeof *TERMS); \
  })

// Odd and even powers have a chain each, since one long chain would keep the processor waiting.
INLINE v128_t polynomial(v128_t x, const volatile float *terms, uint32_t count) {
  const v128_t square = wasm_f32x4_mul(x, x);
  v128_t chains[2] = {wasm_f32x4_splat(terms[0]), wasm_f32x4_splat(terms[1])};
  UNROLL for (uint32_t i = 2; i < count; i++) {
    chains[i % 2] = multiply_add(chains[i % 2], square, wasm_f32x4_splat(terms[i]));
  }
  return multiply_add(chains[count % 2], x, chains[1 - count % 2]);
}

INLINE v128_t with_sign_of(v128_t x, v128_t size) { return wasm_v128_or(size, wasm_v128_and(x, ALL(-0.0F))); }

INLINE v128_t clamp(v128_t x, v128_t least, v128_t greatest) {
  return wasm_f32x4_pmin(wasm_f32x4_pmax(x, least), greatest);
}

// Only the low nine bits of `n` count.
INLINE v128_t two_to_the(v128_t n) { return wasm_i32x4_add(wasm_i32x4_shl(n, 23), ALL(1)); }

// ln 2, in two parts. The first has so few bits that its product with an exponent is exact.
#define LN2_HIGH 0x1.62ep-1F
#define LN2_LOW 0x1.0bfbe8p-15F
#define PI 0x1.921fb6p1F

// x = n · ln 2 + r, with |r| ≤ ln 2 / 2. This gives r, and leaves n in the low bits of `shifted`, as round_by does.
INLINE v128_t reduce_by_ln2(v128_t x, v128_t *shifted) {
  const v128_t shifter = ALL(0x1.8p23F);
  *shifted = multiply_add(x, ALL(0x1.715476p0F), shifter);
  const v128_t n = wasm_f32x4_sub(*shifted, shifter);
  return multiply_add(n, ALL(-LN2_LOW), multiply_add(n, ALL(-LN2_HIGH), x));
}

// e^r, for e^x = 2^n · e^r.
INLINE v128_t reduced_exponential(v128_t x, v128_t *shifted) {
  return POLYNOMIAL(reduce_by_ln2(x, shifted), 0.00829028305F, 0.0418980989F, 0.166676376F, 0.499991483F, 0.999999707F,
                    1);
}

// The power is applied in halves, so that neither overflows by itself.
INLINE v128_t exponential(v128_t x) {
  v128_t shifted;
  const v128_t value = reduced_exponential(clamp(x, ALL(-105), ALL(89)), &shifted);
  const v128_t half = wasm_i32x4_shr(shifted, 1);
  return wasm_f32x4_mul(wasm_f32x4_mul(value, two_to_the(half)), two_to_the(wasm_i32x4_sub(shifted, half)));
}

// Quicker, but it gives 0 for a result below 2^−126.5, and infinity for one above 2^127.5.
INLINE v128_t normal_exponential(v128_t x) {
  v128_t shifted;
  const v128_t value = reduced_exponential(clamp(x, ALL(-88), ALL(89)), &shifted);
  return wasm_f32x4_mul(value, two_to_the(shifted));
}

// 1 / (1 + e^−x), where e^−x = 2^−n · (even − odd) / (even + odd) by Padé's formula, so that one division serves both.
INLINE v128_t sigmoid(v128_t x) {
  v128_t shifted;
  const v128_t r = reduce_by_ln2(clamp(x, ALL(-89), ALL(88)), &shifted);
  const v128_t square = wasm_f32x4_mul(r, r);
  const v128_t even = multiply_add(square, ALL(12 / 128.0F), ALL(120 / 128.0F));
  const v128_t odd = wasm_f32x4_mul(wasm_f32x4_mul(r, ALL(1 / 128.0F)), wasm_f32x4_add(square, ALL(60)));
  const v128_t power = wasm_i32x4_sub(ALL(1), wasm_i32x4_shl(shifted, 23));
  const v128_t sum = wasm_f32x4_add(even, odd);
  return wasm_f32x4_div(sum, multiply_add(power, wasm_f32x4_sub(even, odd), sum));
}

// tanh and erf are each x · p(x²) / q(x²), fitted for the least relative error up to where they round to 1.
INLINE v128_t odd_ratio(v128_t x, v128_t p, v128_t q) {
  return clamp(wasm_f32x4_div(wasm_f32x4_mul(x, p), q), ALL(-1), ALL(1));
}

INLINE v128_t hyperbolic_tangent(v128_t x) {
  x = clamp(x, ALL(-9.5F), ALL(9.5F));
  const v128_t square = wasm_f32x4_mul(x, x);
  return odd_ratio(x, POLYNOMIAL(square, 1.33546916e-08F, 2.06091063e-05F, 0.0034955896F, 0.133810267F, 1),
                   POLYNOMIAL(square, 7.77657135e-07F, 0.000328563736F, 0.0258769877F, 0.467143416F, 1));
}

INLINE v128_t error_function(v128_t x) {
  x = clamp(x, ALL(-4.25F), ALL(4.25F));
  const v128_t square = wasm_f32x4_mul(x, x);
  return odd_ratio(
      x, POLYNOMIAL(square, 1.98678276e-06F, 0.00028456669F, 0.00388336461F, 0.0531018078F, 0.193545505F, 1.12837911F),
      POLYNOMIAL(square, 3.74202209e-05F, 0.00118557678F, 0.0152072916F, 0.115350187F, 0.504857779F, 1));
}

// x = 2^n · m with m near 1, and ln m = 2 · (s + s³/3 + …) for s = (m − 1) / (m + 1).
INLINE v128_t logarithm(v128_t x) {
  const v128_t is_subnormal = wasm_f32x4_lt(x, ALL(0x1p-126F));
  const v128_t normal = wasm_v128_bitselect(wasm_f32x4_mul(x, ALL(0x1p24F)), x, is_subnormal);
  const v128_t whole = wasm_i32x4_shr(wasm_i32x4_sub(normal, ALL(0x1.6a09e6p-1F)), 23);
  const v128_t m = wasm_i32x4_sub(normal, wasm_i32x4_shl(whole, 23));
  const v128_t n = wasm_f32x4_sub(wasm_f32x4_convert_i32x4(whole), wasm_v128_and(is_subnormal, ALL(24)));
  const v128_t s = wasm_f32x4_div(wasm_f32x4_sub(m, ALL(1)), wasm_f32x4_add(m, ALL(1)));
  const v128_t series = POLYNOMIAL(wasm_f32x4_mul(s, s), 2 / 9.0F, 2 / 7.0F, 2 / 5.0F, 2 / 3.0F, 2);
  v128_t value = multiply_add(n, ALL(LN2_HIGH), multiply_add(n, ALL(LN2_LOW), wasm_f32x4_mul(s, series)));
  value = wasm_v128_bitselect(x, value, wasm_f32x4_eq(x, ALL(__builtin_inff())));
  value = wasm_v128_bitselect(ALL(-__builtin_inff()), value, wasm_f32x4_eq(x, ALL(0)));
  return wasm_v128_bitselect(value, ALL(__builtin_nanf("")), wasm_f32x4_ge(x, ALL(0)));
}

// The angle of (x, y). The smaller side over the larger is at most 1, and past tan(π/8) it is turned back by π/4.
INLINE v128_t arctangent(v128_t y, v128_t x) {
  const v128_t across = wasm_f32x4_abs(x);
  const v128_t up = wasm_f32x4_abs(y);
  const v128_t is_steep = wasm_f32x4_gt(up, across);
  v128_t t = wasm_f32x4_div(wasm_v128_bitselect(across, up, is_steep), wasm_v128_bitselect(up, across, is_steep));
  // Two infinities lie on the diagonal, and two zeros on the axis.
  t = wasm_v128_bitselect(wasm_v128_and(ALL(1), wasm_f32x4_ne(up, ALL(0))), t, wasm_f32x4_eq(up, across));
  const v128_t is_turned = wasm_f32x4_gt(t, ALL(0.41421356F));
  t = wasm_v128_bitselect(wasm_f32x4_div(wasm_f32x4_sub(t, ALL(1)), wasm_f32x4_add(t, ALL(1))), t, is_turned);
  const v128_t series =
      POLYNOMIAL(wasm_f32x4_mul(t, t), -1 / 15.0F, 1 / 13.0F, -1 / 11.0F, 1 / 9.0F, -1 / 7.0F, 1 / 5.0F, -1 / 3.0F, 1);
  v128_t angle = multiply_add(t, series, wasm_v128_and(is_turned, ALL(PI / 4)));
  angle = wasm_v128_bitselect(wasm_f32x4_sub(ALL(PI / 2), angle), angle, is_steep);
  angle = wasm_v128_bitselect(wasm_f32x4_sub(ALL(PI), angle), angle, wasm_i32x4_shr(x, 31));
  return with_sign_of(y, angle);
}

// x = (turns − phase) · π + r, for two floats. Float64 keeps float32's digits of r for x up to about 1e9. `signs` gets
// the top bit of each lane whose turns are odd.
INLINE v128_t reduce_by_pi(v128_t two, double phase, v128_t *signs) {
  const double pi = 0x1.921fb54442d18p1;
  const __f64x2 x = (__f64x2)wasm_f64x2_promote_low_f32x4(two);
  const __f64x2 shifted = x * (1 / pi) + phase + 0x1.8p52;
  *signs = wasm_i32x4_shl((v128_t)shifted, 31);
  return wasm_f32x4_demote_f64x2_zero((v128_t)(x - (shifted - 0x1.8p52 - phase) * pi));
}

// sin(x + phase · π)
INLINE v128_t sines(v128_t x, double phase) {
  v128_t signs[2];
  const v128_t low = reduce_by_pi(x, phase, &signs[0]);
  const v128_t r =
      clamp(wasm_i64x2_shuffle(low, reduce_by_pi(swap_halves(x), phase, &signs[1]), 0, 2), ALL(-PI / 2), ALL(PI / 2));
  const v128_t square = wasm_f32x4_mul(r, r);
  const v128_t series =
      POLYNOMIAL(square, 1 / 6227020800.0F, -1 / 39916800.0F, 1 / 362880.0F, -1 / 5040.0F, 1 / 120.0F, -1 / 6.0F);
  const v128_t value = clamp(multiply_add(wasm_f32x4_mul(r, square), series, r), ALL(-1), ALL(1));
  return wasm_v128_xor(value, wasm_i32x4_shuffle(signs[0], signs[1], 0, 2, 4, 6));
}

#endif
