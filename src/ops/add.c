// The sum of two tensors of codes, with the same rounding as PyTorch.
#include "codes.h"

// PyTorch decodes with a fused multiply-add, which SIMD128 lacks, and with round scales its last bit decides one code
// in twenty. Its result is float(steps · scale + error), where `error` is what rounding did to −scale · zero_point.
// With the scale cut into 16 high bits and 8 low ones, steps · high and steps · low + error are both exact, so their
// sum has that one rounding.
typedef struct {
  Decoder decoder;
  v128_t high, low, error;
} Addend;

INLINE Addend addend_of(const Encoding *encoding) {
  const v128_t scale = wasm_f32x4_splat(encoding->scale);
  const v128_t high = wasm_v128_andnot(scale, wasm_i32x4_splat(0xFF));
  const double offset = (double)encoding->scale * -encoding->zero_point;
  const float error = (float)((float)offset - offset);
  return (Addend){decoder_of(encoding), high, wasm_f32x4_sub(scale, high), wasm_f32x4_splat(error)};
}

INLINE void load_values(const uint8_t *codes, Addend addend, v128_t values[4]) {
  float_steps(wasm_v128_load(codes), addend.decoder, values);
  UNROLL for (uint32_t i = 0; i < 4; i++) {
    values[i] = multiply_add(values[i], addend.high, multiply_add(values[i], addend.low, addend.error));
  }
}

embag_status add(const Addition *job, uint32_t samples) {
  const Addition own = *job;
  const Addend a = addend_of(&own.a_encoding);
  const Addend b = addend_of(&own.b_encoding);
  const Encoder encoder = encoder_of(&own.output);
  const v128_t inverse = wasm_f32x4_splat(1 / own.output.scale);
  const uint32_t count = own.count * samples;
  for (uint32_t at = 0; at < count; at += CODES) {
    v128_t sums[4];
    v128_t others[4];
    load_values(own.a + at, a, sums);
    load_values(own.b + at, b, others);
    UNROLL for (uint32_t i = 0; i < 4; i++) sums[i] = wasm_f32x4_mul(wasm_f32x4_add(sums[i], others[i]), inverse);
    store_within(own.target + at, to_codes(sums, encoder), count - at);
  }
  return EMBAG_OK;
}
