// Picking the greatest of some floats, without sorting them.
#ifndef EMBAG_SELECT_H
#define EMBAG_SELECT_H

#include "../simd.h"

// A bit for each of 16 values that is above a limit, or NaN.
INLINE uint32_t lanes_above(const float *values, float limit) {
  v128_t low[4];
  UNROLL for (uint32_t i = 0; i < 4; i++) {
    low[i] = wasm_f32x4_le(wasm_v128_load(values + 4 * i), wasm_f32x4_splat(limit));
  }
  const v128_t bytes =
      wasm_i8x16_narrow_i16x8(wasm_i16x8_narrow_i32x4(low[0], low[1]), wasm_i16x8_narrow_i32x4(low[2], low[3]));
  return wasm_i8x16_bitmask(bytes) ^ 0xffff;
}

// A bit for each of the next 16 elements, of which only `left` may exist.
INLINE uint32_t lanes_within(uint32_t left) { return (1U << min_u32(left, 16)) - 1; }

// A limit that at most `most` values exceed, and over half that many unless ties prevent it; or −∞ if there are no more
// than `most`. The order of the values does not matter. They need room for whole fours.
float limit_for(float *values, uint32_t count, uint32_t most);

#endif
