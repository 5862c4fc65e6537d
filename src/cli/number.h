// Decimal text to float32. Each function takes where to read, and returns where it stopped or NULL if it gave up.
#ifndef EMBAG_NUMBER_H
#define EMBAG_NUMBER_H

#include <stddef.h>

#include "../simd.h"

// Sixteen digits times the greatest of these powers is still a finite float32.
enum { MIN_POWER = -54, GREATEST_POWER = 22, DIGITS = 16 };
static const double POWERS_OF_TEN[GREATEST_POWER - MIN_POWER + 1] = {
    1e-54, 1e-53, 1e-52, 1e-51, 1e-50, 1e-49, 1e-48, 1e-47, 1e-46, 1e-45, 1e-44, 1e-43, 1e-42, 1e-41, 1e-40, 1e-39,
    1e-38, 1e-37, 1e-36, 1e-35, 1e-34, 1e-33, 1e-32, 1e-31, 1e-30, 1e-29, 1e-28, 1e-27, 1e-26, 1e-25, 1e-24, 1e-23,
    1e-22, 1e-21, 1e-20, 1e-19, 1e-18, 1e-17, 1e-16, 1e-15, 1e-14, 1e-13, 1e-12, 1e-11, 1e-10, 1e-9,  1e-8,  1e-7,
    1e-6,  1e-5,  1e-4,  1e-3,  1e-2,  1e-1,  1e0,   1e1,   1e2,   1e3,   1e4,   1e5,   1e6,   1e7,   1e8,   1e9,
    1e10,  1e11,  1e12,  1e13,  1e14,  1e15,  1e16,  1e17,  1e18,  1e19,  1e20,  1e21,  1e22};

// V8 builds a vector literal anew at each use, in three instructions. These are loaded once a row instead.
typedef struct {
  v128_t zeros, nines, tens, hundreds, myriads, places, margins;
} constants;

static const constants CONSTANTS = {
    .zeros = {0x30303030, 0x30303030, 0x30303030, 0x30303030},
    .nines = {0x09090909, 0x09090909, 0x09090909, 0x09090909},
    .tens = (v128_t)(__u16x8){2561, 2561, 2561, 2561, 2561, 2561, 2561, 2561},
    .hundreds = (v128_t)(__u16x8){100, 1, 100, 1, 100, 1, 100, 1},
    .myriads = (v128_t)(__u16x8){10000, 1, 10000, 1, 10000, 1, 10000, 1},
    .places = (v128_t)(__f64x2){1e8, 1},
    .margins = (v128_t)(__f64x2){1 - 0x1p-50, 1 + 0x1p-50},
};

INLINE constants load_constants(void) {
  const volatile constants *from = &CONSTANTS;
  return (constants){from->zeros, from->nines, from->tens, from->hundreds, from->myriads, from->places, from->margins};
}

INLINE v128_t load_digits(const constants *k, const uint8_t *at) {
  return wasm_i8x16_sub(wasm_v128_load(at), k->zeros);
}

// A bit for each lane that holds no digit, and for each past the last.
INLINE uint32_t non_digits(const constants *k, v128_t digits) {
  return ~wasm_i8x16_bitmask(wasm_u8x16_le(digits, k->nines));
}

INLINE v128_t lanes_before(uint32_t count) {
  static const int64_t ONES_THEN_ZEROS[4] = {-1, -1, 0, 0};
  return wasm_v128_load((const uint8_t *)ONES_THEN_ZEROS + DIGITS - count);
}

// The number that sixteen digits spell, in both lanes. Neighbours are joined into twos, fours and eights. For the
// twos, multiplying a pair of bytes by 10 · 256 + 1 leaves ten times the first plus the second in the top one.
INLINE v128_t join_digits(const constants *k, v128_t digits) {
  const v128_t twos = wasm_u16x8_shr(wasm_i16x8_mul(digits, k->tens), 8);
  const v128_t fours = wasm_i32x4_dot_i16x8(twos, k->hundreds);
  const v128_t eights = wasm_i32x4_dot_i16x8(wasm_i16x8_narrow_i32x4(fours, fours), k->myriads);
  const v128_t halves = wasm_f64x2_mul(wasm_f64x2_convert_low_i32x4(eights), k->places);
  return wasm_f64x2_add(halves, swap_halves(halves));
}

INLINE bool is_digit(uint8_t c) { return (uint8_t)(c - '0') <= 9; }

// `at` follows the "e".
INLINE const uint8_t *add_exponent(const uint8_t *at, int32_t *power) {
  const int32_t sign = *at == '-' ? -1 : 1;
  at += (*at == '-') | (*at == '+');
  if (!is_digit(*at)) return NULL;
  int32_t size = 0;
  for (uint32_t i = 0; i < 3 && is_digit(*at); i++) size = 10 * size + *at++ - '0';
  *power += sign * size;
  return at;
}

// The bits of the float32 that lies between two bounds times a power of ten, or -1 if they differ. The margins cover
// every rounding, so where both give one float32, that is the answer.
INLINE int32_t round_between(v128_t bounds, int32_t power, v128_t margins) {
  if (power < MIN_POWER || power > GREATEST_POWER) return -1;
  const v128_t scales = wasm_f64x2_mul(wasm_v128_load64_splat(&POWERS_OF_TEN[power - MIN_POWER]), margins);
  bounds = wasm_f32x4_demote_f64x2_zero(wasm_f64x2_mul(bounds, scales));
  const int32_t bits = wasm_i32x4_extract_lane(bounds, 0);
  return bits == wasm_i32x4_extract_lane(bounds, 1) ? bits : -1;
}

// Zeros at the start can leave too few of the sixteen digits to decide. This reads sixteen that count.
static NOINLINE int32_t round_slowly(const uint8_t *at, uint32_t decimal, int32_t exponent) {
  uint64_t digits = 0;
  int32_t power = exponent;
  for (bool is_fraction = false; is_digit(*at) || (*at == decimal && !is_fraction); at++) {
    if (*at == decimal) {
      is_fraction = true;
    } else if (digits < 1000000000000000) {
      digits = 10 * digits + *at - '0';
      power -= is_fraction;
    }
  }
  const uint64_t most = digits + (digits >= 1000000000000000);
  return round_between(wasm_f64x2_make((double)digits, (double)most), power, CONSTANTS.margins);
}

// Signs and lengths are random, so nothing branches on them: a minus sign counts as a leading zero, and the first
// sixteen digits are read at once.
INLINE const uint8_t *parse_number(const constants *k, const uint8_t *at, uint32_t decimal, float *value) {
  const uint8_t *first = at;
  const uint32_t is_negative = *at == '-';
  const v128_t start = load_digits(k, at);
  const uint32_t stops = non_digits(k, start) & ~is_negative;
  const uint32_t whole = (uint32_t)__builtin_ctz(stops);
  if (whole == is_negative || whole >= DIGITS) return NULL;
  uint32_t length = whole;
  uint32_t count = whole;
  if (at[whole] == decimal) {
    length = (uint32_t)__builtin_ctz(stops & (stops - 1));
    count = length - 1;
  }
  v128_t digits = wasm_v128_bitselect(start, load_digits(k, at + 1), lanes_before(whole));
  digits = wasm_v128_and(wasm_v128_andnot(digits, lanes_before(is_negative)), lanes_before(count));
  v128_t bounds = join_digits(k, digits);
  at += length;

  // Further digits add less than one to the last that was read, which is the fifteenth.
  if (length == DIGITS) {
    const v128_t further = load_digits(k, at);
    const uint32_t more = (uint32_t)__builtin_ctz(non_digits(k, further));
    if (wasm_v128_any_true(wasm_v128_and(further, lanes_before(more))))
      bounds = wasm_f64x2_add(bounds, wasm_f64x2_const(0, 10));
    at += more;
  }
  int32_t exponent = 0;
  if ((*at | ' ') == 'e') at = add_exponent(at + 1, &exponent);
  int32_t bits = round_between(bounds, (int32_t)whole - DIGITS + exponent, k->margins);
  if (__builtin_expect(bits < 0, 0)) bits = round_slowly(first + is_negative, decimal, exponent);
  if (bits < 0) return NULL;
  const uint32_t signed_bits = (uint32_t)bits | is_negative << 31;
  __builtin_memcpy(value, &signed_bits, sizeof *value);
  return at;
}

#endif
