// Ceilings on scores, from a query rounded to integers.
//
//   score = scale · Σ query[j] · code[j] + bias · Σ query[j],   query[j] = unit · whole[j] + rest[j]
//
// Σ whole[j] · code[j] is exact. A code is within half its range of the middle one, which limits Σ rest[j] · code[j].
#include "score.h"

// Covers the float32 rounding here and in score_rows, as a share of Σ |query| · (|scale| · largest code + |bias|).
static const float ROUNDING_MARGIN = 4e-6F;
static const float UNDERFLOW_MARGIN = 0x1p-120F;

// As in sum_codes.c, codes are shifted and not masked: code j of a word is (word >> j · bits) − 2^bits · (word >> (j +
// 1) · bits). So shift j's coefficient is whole[j] − 2^bits · whole[j − 1]. Each vector of codes has a vector of
// coefficients for each shift.
NOINLINE void round_query(const embag_table *table, const scaled_query *query, rounded_query *rounded) {
  const uint32_t bits = table->bits;
  const uint32_t dim = table->dim;
  const uint32_t shifts = codes_per_word(bits);
  const int32_t radix = 1 << bits;

  v128_t peaks = wasm_f32x4_splat(0x1p-40F);
  for (uint32_t i = 0; i < dim; i += 4)
    peaks = wasm_f32x4_pmax(peaks, wasm_f32x4_abs(wasm_v128_load(query->values + i)));
  // This keeps each coefficient within 16 bits, and the sum over the longest row within 32.
  const int32_t largest_whole = INT16_MAX / (radix + 1);
  const float unit = wasm_f32x4_extract_lane(max_lanes(peaks), 0) / (float)largest_whole;
  const float per_unit = 1 / unit;

  double sum = 0;
  double size = 0;
  double rest_sum = 0;
  double rest_size = 0;
  int32_t top_sum = 0;
  const uint32_t words = 8 * divide_up(code_bytes(bits, dim), 16);
  for (uint32_t word = 0, column = 0; word < words; word++) {
    int32_t whole = 0;
    for (uint32_t shift = 0; shift < shifts; shift++, column++) {
      const float value = column < dim ? query->values[column] : 0;
      const int32_t below = whole;
      whole = (int32_t)__builtin_rintf(value * per_unit);
      rounded->coefficients[(word / 8 * shifts + shift) * 8 + word % 8] = (int16_t)(whole - radix * below);
      const double rest = value - (double)unit * whole;
      sum += value;
      size += __builtin_fabsf(value);
      rest_sum += rest;
      rest_size += __builtin_fabs(rest);
    }
    top_sum += whole;
  }

  const double middle_code = (radix - 1) / 2.0;
  rounded->unit = unit;
  // The flipped bit makes each word's top code too small by half the radix.
  rounded->offset = (float)(radix / 2.0 * unit * top_sum + middle_code * rest_sum);
  rounded->query_sum = (float)sum;
  rounded->scale_margin = (float)(middle_code * rest_size + ROUNDING_MARGIN * size * radix);
  rounded->bias_margin = (float)(ROUNDING_MARGIN * size);
}

INLINE void find_ceilings_as(uint32_t bits, uint32_t dim, const rounded_query *query, const row_pointer *rows,
                             uint32_t count, float *ceilings) {
  const uint32_t bytes = code_bytes(bits, dim);
  const v128_t magnitude = opaque_splat(INT32_MAX);
  for (uint32_t i = 0; i < count; i += 4) {
    const row_pointer four[4] = {rows[i], rows[i + 1], rows[i + 2], rows[i + 3]};
    v128_t sums[4] = {0};
    const int16_t *coefficient = query->coefficients;
    for (uint32_t at = 0; at < bytes; at += 16) {
      v128_t words[4];
      UNROLL for (uint32_t r = 0; r < 4; r++) words[r] = wasm_v128_load(four[r] + at);
      UNROLL for (uint32_t shift = 0; shift < codes_per_word(bits); shift++, coefficient += 8) {
        const v128_t along = wasm_v128_load(coefficient);
        UNROLL for (uint32_t r = 0; r < 4; r++) {
          sums[r] = wasm_i32x4_add(sums[r], wasm_i32x4_dot_i16x8(wasm_i16x8_shr(words[r], shift * bits), along));
        }
      }
    }

    const affine map = load_affines(bits, four, bytes);
    const v128_t on_codes = multiply_add(wasm_f32x4_convert_i32x4(fold_each(wasm_i32x4_add, sums)),
                                         wasm_v128_load32_splat(&query->unit), wasm_v128_load32_splat(&query->offset));
    v128_t ceiling = multiply_add(wasm_v128_and(map.scale, magnitude), wasm_v128_load32_splat(&query->scale_margin),
                                  wasm_f32x4_splat(UNDERFLOW_MARGIN));
    ceiling = multiply_add(wasm_v128_and(map.bias, magnitude), wasm_v128_load32_splat(&query->bias_margin), ceiling);
    ceiling = multiply_add(map.bias, wasm_v128_load32_splat(&query->query_sum), ceiling);
    wasm_v128_store(ceilings + i, multiply_add(map.scale, on_codes, ceiling));
  }
}

NOINLINE void find_ceilings(const embag_table *table, const rounded_query *query, const row_pointer *rows,
                            uint32_t count, float *ceilings) {
  BY_CODE_BITS(table->bits, find_ceilings_as, table->dim, query, rows, count, ceilings);
}
