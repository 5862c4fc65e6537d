// Upper bounds on scores, from a query rounded to integers.
//
//   score = scale · Σ query[j] · code[j] + bias · Σ query[j],   query[j] = unit · whole[j] + rest[j]
//
// Σ whole[j] · code[j] is exact. A code is within half its range of the middle one, which limits Σ rest[j] · code[j].
//
// The two builds find that sum in their own ways:
//
// - In 16-bit lanes, as in sum_codes.c, codes are shifted and not masked: code j of a word is (word >> j · bits) −
//   2^bits · (word >> (j + 1) · bits). So shift j's coefficient is whole[j] − 2^bits · whole[j − 1], and each vector of
//   codes has a vector of coefficients for each shift.
// - In bytes, a coefficient must not be negative. So it is |whole[j]|, and the code of a negative one is complemented.
//   Each vector of codes has a vector of bits to flip, and then one of coefficients for each code of a byte.
#include "score.h"

// Covers the float32 rounding here and in score_rows, as a share of Σ |query| · (|scale| · largest code + |bias|).
static const float ROUNDING_MARGIN = 4e-6F;
static const float UNDERFLOW_MARGIN = 0x1p-120F;

enum { MIN_SPREAD = 32 };  // fewer rows than this are not read from four places

INLINE uint32_t vectors_of_coefficients(uint32_t bits) { return HAS_BYTE_PRODUCTS ? 1 + 8 / bits : 16 / bits; }

// Sets the coefficient of one code of a word, whose first is at `lane`. Returns what the sum then lacks.
INLINE int32_t set_coefficient(uint32_t bits, int16_t *lane, uint32_t shift, int32_t whole, int32_t below) {
  const int32_t radix = 1 << bits;
  if (!HAS_BYTE_PRODUCTS) {
    lane[8 * shift] = (int16_t)(whole - radix * below);
    // The flipped bit makes a word's top code too small by half the radix.
    return (shift + 1) * bits == 16 ? radix / 2 * whole : 0;
  }
  // These undo the table's own flip, or at 8 bits extend it to both bytes, which takes 128 from each.
  if (shift == 0) *lane = bits == 8 ? 0x80 : INT16_MIN;
  if (whole < 0) *lane = (int16_t)(*lane ^ largest_code(bits) << shift * bits);
  const int32_t size = __builtin_abs(whole);
  ((int8_t *)(lane + 8 * (1 + shift * bits % 8 / bits)))[shift * bits / 8] = (int8_t)size;
  return (bits == 8 ? 128 * size : 0) - (whole < 0 ? (radix - 1) * size : 0);
}

NOINLINE void round_query(const embag_table *table, const float *values, bool is_rest, rounded_query *rounded,
                          float *rest) {
  const uint32_t bits = table->bits;
  const uint32_t dim = table->dim;
  const int32_t radix = 1 << bits;

  v128_t peaks = wasm_f32x4_splat(0x1p-60F);
  for (uint32_t i = 0; i < dim; i += 4) peaks = wasm_f32x4_pmax(peaks, wasm_f32x4_abs(wasm_v128_load(values + i)));
  // This keeps each coefficient within its lane, and the sum over the longest row within 32 bits.
  const int32_t largest_whole = HAS_BYTE_PRODUCTS ? INT8_MAX : INT16_MAX / (radix + 1);
  const float unit = wasm_f32x4_extract_lane(max_lanes(peaks), 0) / (float)largest_whole;
  const float per_unit = 1 / unit;

  double sum = 0;
  double size = 0;
  double rest_sum = 0;
  double rest_size = 0;
  int32_t lacking = 0;
  const uint32_t words = 8 * divide_up(code_bytes(bits, dim), 16);
  for (uint32_t word = 0, column = 0; word < words; word++) {
    int16_t *lane = rounded->coefficients + word / 8 * 8 * vectors_of_coefficients(bits) + word % 8;
    int32_t whole = 0;
    for (uint32_t shift = 0; shift < codes_per_word(bits); shift++, column++) {
      const float value = column < dim ? values[column] : 0;
      const int32_t below = whole;
      whole = (int32_t)__builtin_rintf(value * per_unit);
      lacking += set_coefficient(bits, lane, shift, whole, below);
      const double lost = value - (double)unit * whole;
      rest[column] = (float)lost;
      sum += value;
      size += __builtin_fabsf(value);
      rest_sum += lost;
      rest_size += __builtin_fabs(lost);
    }
  }

  // A correction takes back what the first rounding allowed for its rest.
  const double middle_code = (radix - 1) / 2.0;
  rounded->unit = unit;
  rounded->lacking = lacking;
  rounded->offset = (float)(middle_code * (rest_sum - (is_rest ? sum : 0)));
  rounded->scale_margin = (float)(middle_code * (rest_size - (is_rest ? size : 0)) + ROUNDING_MARGIN * size * radix);
  rounded->query_sum = is_rest ? 0 : (float)sum;
  rounded->bias_margin = (float)(ROUNDING_MARGIN * size);
}

// Adds the products of one vector of codes to its row's sums.
INLINE v128_t add_vector(uint32_t bits, method way, v128_t sums, v128_t words, const v128_t *along, v128_t low_code,
                         v128_t ones) {
  v128_t pairs = wasm_i16x8_splat(0);
  if (way != IN_WORDS) words = wasm_v128_xor(words, *along++);
  UNROLL for (uint32_t j = 0; j < (way == IN_WORDS ? 16 : 8) / bits; j++) {
    const v128_t codes = bits == 8 ? words : wasm_v128_and(wasm_u16x8_shr(words, j * bits), low_code);
    if (way == IN_WORDS) sums = wasm_i32x4_add(sums, wasm_i32x4_dot_i16x8(wasm_i16x8_shr(words, j * bits), along[j]));
    if (way == IN_BYTE_PAIRS) pairs = wasm_i16x8_add(pairs, byte_pairs(codes, along[j]));
    if (way == IN_BYTE_FOURS) sums = add_byte_fours(sums, codes, along[j]);
  }
  return way == IN_BYTE_PAIRS ? wasm_i32x4_add(sums, wasm_i32x4_dot_i16x8(pairs, ones)) : sums;
}

INLINE void sum_four_rows(uint32_t bits, method way, const rounded_query *query, const row_pointer four[4],
                          uint32_t bytes, v128_t low_code, v128_t ones, v128_t sums[4]) {
  const v128_t *along = (const v128_t *)query->coefficients;
  uint32_t at = 0;
  do {
    UNROLL for (uint32_t r = 0; r < 4; r++) {
      sums[r] = add_vector(bits, way, sums[r], wasm_v128_load(four[r] + at), along, low_code, ones);
    }
    along += vectors_of_coefficients(bits);
    at += 16;
  } while (at < bytes);
}

NOINLINE void find_upper_bounds(const embag_table *table, const rounded_query *query, const row_pointer *rows,
                                uint32_t count, float *upper_bounds) {
  float interleaved[BLOCK];
  const uint32_t bits = table->bits;
  const uint32_t bytes = code_bytes(bits, table->dim);
  const uint32_t quarter = divide_up(count, 4);
  const bool is_far = bytes_of(table) > FAR_CACHE_BYTES && count > MIN_SPREAD;
  const uint32_t step = is_far ? 1 : 4;
  const uint32_t gap = is_far ? quarter : 1;
  const bool in_fours = quickest_method() == IN_BYTE_FOURS;
  const v128_t magnitude = opaque_splat(INT32_MAX);
  const v128_t low_code = wasm_u8x16_splat((uint8_t)largest_code(bits));
  const v128_t ones = HAS_BYTE_PRODUCTS ? opaque_splat(0x00010001) : low_code;
  for (uint32_t i = 0; i < quarter; i++) {
    row_pointer four[4];
    UNROLL for (uint32_t r = 0; r < 4; r++) four[r] = rows[i * step + r * gap];
    v128_t sums[4] = {0};
    if (in_fours) {
      BY_CODE_BITS(bits, sum_four_rows, IN_BYTE_FOURS, query, four, bytes, low_code, ones, sums);
    } else {
      BY_CODE_BITS(bits, sum_four_rows, HAS_BYTE_PRODUCTS ? IN_BYTE_PAIRS : IN_WORDS, query, four, bytes, low_code,
                   ones, sums);
    }

    const affine map = load_affines(bits, four, bytes);
    const v128_t whole = wasm_i32x4_add(fold_each(wasm_i32x4_add, sums), wasm_v128_load32_splat(&query->lacking));
    const v128_t on_codes = multiply_add(wasm_f32x4_convert_i32x4(whole), wasm_v128_load32_splat(&query->unit),
                                         wasm_v128_load32_splat(&query->offset));
    v128_t upper_bound = multiply_add(wasm_v128_and(map.scale, magnitude), wasm_v128_load32_splat(&query->scale_margin),
                                      wasm_f32x4_splat(UNDERFLOW_MARGIN));
    upper_bound =
        multiply_add(wasm_v128_and(map.bias, magnitude), wasm_v128_load32_splat(&query->bias_margin), upper_bound);
    upper_bound = multiply_add(map.bias, wasm_v128_load32_splat(&query->query_sum), upper_bound);
    wasm_v128_store((is_far ? interleaved : upper_bounds) + 4 * i, multiply_add(map.scale, on_codes, upper_bound));
  }
  for (uint32_t i = 0; is_far && i < quarter; i++) {
    UNROLL for (uint32_t r = 0; r < 4; r++) upper_bounds[i + r * quarter] = interleaved[4 * i + r];
  }
}
