// Vectors of codes: to and from numbers, and to memory.
//
// Many kernels start with a copy of their job, `own`. The compiler knows that no store changes a copy, and so keeps its
// fields in registers.
#ifndef EMBAG_CODES_H
#define EMBAG_CODES_H

#include "ops.h"

// In a vector.
enum { CODES = 16, SHORTS = 8, FLOATS = 4 };

INLINE uint32_t round_up(uint32_t n, uint32_t step) { return divide_up(n, step) * step; }

// Kernels compute on unsigned codes. Flipping the top bit of a signed code adds 128 to it.
INLINE v128_t sign_flip(const Encoding *encoding) { return wasm_u8x16_splat(encoding->is_signed ? 0x80 : 0); }
INLINE int32_t unsigned_zero(const Encoding *encoding) {
  return encoding->zero_point + (encoding->is_signed ? 128 : 0);
}

typedef struct {
  v128_t flip, zero;
} Decoder;

INLINE Decoder decoder_of(const Encoding *encoding) {
  return (Decoder){sign_flip(encoding), wasm_i16x8_splat((int16_t)unsigned_zero(encoding))};
}

// A code less its zero point is a number of `steps` of the scale. These give the first or the last eight, as int16.
INLINE v128_t low_steps(v128_t codes, Decoder decoder) {
  return wasm_i16x8_sub(wasm_u16x8_extend_low_u8x16(wasm_v128_xor(codes, decoder.flip)), decoder.zero);
}

INLINE v128_t high_steps(v128_t codes, Decoder decoder) {
  return wasm_i16x8_sub(wasm_u16x8_extend_high_u8x16(wasm_v128_xor(codes, decoder.flip)), decoder.zero);
}

INLINE void float_steps(v128_t codes, Decoder decoder, v128_t steps[4]) {
  const v128_t low = low_steps(codes, decoder);
  const v128_t high = high_steps(codes, decoder);
  steps[0] = wasm_f32x4_convert_i32x4(wasm_i32x4_extend_low_i16x8(low));
  steps[1] = wasm_f32x4_convert_i32x4(wasm_i32x4_extend_high_i16x8(low));
  steps[2] = wasm_f32x4_convert_i32x4(wasm_i32x4_extend_low_i16x8(high));
  steps[3] = wasm_f32x4_convert_i32x4(wasm_i32x4_extend_high_i16x8(high));
}

typedef struct {
  v128_t flip, least, origin;
} Encoder;

// The shifter of round_to_i32. The bits of shifter + v keep rising with v up to infinity, so only the lower end
// needs a clamp as a float: narrowing saturates the upper one.
#define SHIFTER 0x1.8p23F

INLINE Encoder encoder_of(const Encoding *encoding) {
  const int32_t zero = unsigned_zero(encoding);
  const float least = encoding->relu ? 0 : (float)-zero;
  return (Encoder){sign_flip(encoding), wasm_f32x4_splat(least), wasm_i32x4_splat(SHIFTER_BITS - zero)};
}

INLINE v128_t wide_codes(v128_t steps, Encoder encoder) {
  const v128_t shifted = wasm_f32x4_add(wasm_f32x4_pmax(encoder.least, steps), wasm_f32x4_splat(SHIFTER));
  return wasm_i32x4_sub(shifted, encoder.origin);
}

// The specification's to_code, for sixteen numbers.
INLINE v128_t to_codes(const v128_t steps[4], Encoder encoder) {
  const v128_t low = wasm_i16x8_narrow_i32x4(wide_codes(steps[0], encoder), wide_codes(steps[1], encoder));
  const v128_t high = wasm_i16x8_narrow_i32x4(wide_codes(steps[2], encoder), wide_codes(steps[3], encoder));
  return wasm_v128_xor(wasm_u8x16_narrow_i16x8(low, high), encoder.flip);
}

INLINE v128_t zip_low(v128_t a, v128_t b) {
  return wasm_i8x16_shuffle(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

INLINE v128_t zip_high(v128_t a, v128_t b) {
  return wasm_i8x16_shuffle(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
}

// Stores as much of a vector as there is room for.
INLINE void store_within(void *target, v128_t v, uint32_t room) {
  uint8_t *at = target;
  if (__builtin_expect(room >= CODES, true)) {
    wasm_v128_store(at, v);
    return;
  }
  if (room & 8) {
    wasm_v128_store64_lane(at, v, 0);
    v = swap_halves(v);
    at += 8;
  }
  if (room & 4) {
    wasm_v128_store32_lane(at, v, 0);
    v = wasm_u64x2_shr(v, 32);
    at += 4;
  }
  if (room & 2) {
    wasm_v128_store16_lane(at, v, 0);
    v = wasm_u64x2_shr(v, 16);
    at += 2;
  }
  if (room & 1) wasm_v128_store8_lane(at, v, 0);
}

// Loads four floats, repeating the last if fewer are left. At least one must be.
INLINE v128_t load_within(const float *source, uint32_t left) {
  if (__builtin_expect(left >= FLOATS, true)) return wasm_v128_load(source);
  return wasm_f32x4_make(source[0], source[left > 1], source[left - 1], source[left - 1]);
}

#endif
