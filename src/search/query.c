#include "query.h"

enum {
  LARGEST_SIGNED_SUM = 15,
  BYTES_PER_RUN = 8,  // of signs. Their 16 sums still add up within a byte
};

// The variance of an estimate, as a share of scale² · ‖query‖², for normally distributed columns: 1 − 2 / π.
static const float SIGN_VARIANCE = 0.3634F;

// Codes are shifted out of 16-bit words, so each vector of codes has a vector of coefficients for each shift.
static NOINLINE void arrange(const int16_t *wholes, uint32_t width, uint32_t bits, coefficients *to) {
  const uint32_t per_word = codes_per_word(bits);
  const uint32_t words = 8 * divide_up(width / per_word, 8);
  int32_t top_sum = 0;
  for (uint32_t word = 0; word < words; word++, wholes += per_word) {
    int16_t *lane = to->values + word / 8 * 8 * per_word + word % 8;
    for (uint32_t shift = 0; shift < per_word; shift++) lane[8 * shift] = wholes[shift];
    top_sum += wholes[per_word - 1];
  }
  to->lacking = top_sum * (1 << (bits - 1));
}

static NOINLINE void round_direction(query *asked, uint32_t width) {
  int16_t wholes[EMBAG_MAX_INDEX_DIM + 64];
  v128_t peaks = wasm_f32x4_splat(0x1p-20F);
  for (uint32_t i = 0; i < width; i += 4) {
    peaks = wasm_f32x4_pmax(peaks, wasm_f32x4_abs(wasm_v128_load(asked->direction + i)));
  }
  // Σ |direction| is at most √width, so the second limit keeps a sum over 8-bit codes within 32 bits.
  const float per_step = __builtin_wasm_min_f32(INT16_MAX / wasm_f32x4_extract_lane(max_lanes(peaks), 0),
                                                0x1p23F / __builtin_sqrtf((float)width));
  const v128_t shifter = opaque_splat(SHIFTER_BITS);
  v128_t sums = wasm_f32x4_splat(0);
  for (uint32_t i = 0; i < width; i += 4) {
    const v128_t four =
        round_by(shifter, wasm_f32x4_mul(wasm_v128_load(asked->direction + i), wasm_f32x4_splat(per_step)));
    wasm_v128_store64_lane(wholes + i, wasm_i16x8_narrow_i32x4(four, four), 0);
    sums = wasm_i32x4_add(sums, four);
  }
  __builtin_memset(wholes + width, 0, 64 * sizeof *wholes);
  asked->step = 1 / per_step;
  asked->sum = asked->step * wasm_f32x4_extract_lane(sum_lanes(wasm_f32x4_convert_i32x4(sums)), 0);
  arrange(wholes, width, asked->index->rows->bits, &asked->for_rows);
  arrange(wholes, width, 8, &asked->for_centroids);
}

static NOINLINE void tabulate_signed_sums(query *asked, uint32_t width) {
  v128_t peak = wasm_f32x4_splat(0x1p-20F);
  for (uint32_t i = 0; i < width; i += 4) {
    peak = wasm_f32x4_pmax(peak, sum_lanes(wasm_f32x4_abs(wasm_v128_load(asked->direction + i))));
  }
  asked->sum_step = 2 * wasm_f32x4_extract_lane(peak, 0) / LARGEST_SIGNED_SUM;
  const v128_t per_step = wasm_f32x4_splat(1 / asked->sum_step);
  const v128_t shifter = opaque_splat(SHIFTER_BITS);
  const v128_t low_bit_signs = wasm_f32x4_make(1, -1, 1, -1);
  const v128_t high_bit_signs = wasm_f32x4_make(1, 1, -1, -1);
  const v128_t middle = wasm_f32x4_splat(LARGEST_SIGNED_SUM / 2.0F);
  const v128_t largest = wasm_u8x16_splat(LARGEST_SIGNED_SUM);
  for (uint32_t i = 0; i < width; i += 4) {
    const __f32x4 four = (__f32x4)wasm_f32x4_mul(wasm_v128_load(asked->direction + i), per_step);
    const v128_t front = multiply_add(wasm_f32x4_splat(four[0]), low_bit_signs,
                                      multiply_add(wasm_f32x4_splat(four[1]), high_bit_signs, middle));
    const float backs[4] = {four[2] + four[3], four[3] - four[2], four[2] - four[3], -four[2] - four[3]};
    v128_t sums[4];
    UNROLL for (uint32_t j = 0; j < 4; j++) {
      sums[j] = round_by(shifter, wasm_f32x4_add(front, wasm_f32x4_splat(backs[j])));
    }
    const v128_t bytes =
        wasm_u8x16_narrow_i16x8(wasm_i16x8_narrow_i32x4(sums[0], sums[1]), wasm_i16x8_narrow_i32x4(sums[2], sums[3]));
    asked->signed_sums[i / 4] = wasm_u8x16_min(bytes, largest);
  }
}

embag_status open_query(query *asked, const embag_index *index, const embag_array *values) {
  embag_space space = index->space;
  space.unit = 1 / space.unit;
  const embag_status status = rotate_row(&space, values, 0, asked->direction, &asked->length);
  if (status) return status;
  asked->index = index;
  round_direction(asked, space.width);
  tabulate_signed_sums(asked, space.width);
  __builtin_memset(asked->centroid_dots, 0xff, index->centroids->rows * sizeof(float));
  return EMBAG_OK;
}

// The dot products of the direction with four packed rows. Past their last code, the coefficients are zeros.
INLINE v128_t dot_four(uint32_t bits, const query *asked, const coefficients *by, const row_pointer four[4]) {
  const uint32_t bytes = code_bytes(bits, asked->index->space.width);
  const uint32_t per_word = codes_per_word(bits);
  const v128_t low_code = opaque_splat((int32_t)(0x00010001 * largest_code(bits)));
  const v128_t *along = (const v128_t *)by->values;
  v128_t sums[4] = {0};
  uint32_t at = 0;
  do {
    UNROLL for (uint32_t r = 0; r < 4; r++) {
      const v128_t words = wasm_v128_load(four[r] + at);
      UNROLL for (uint32_t j = 0; j < per_word; j++) {
        const v128_t shifted = wasm_i16x8_shr(words, j * bits);
        const v128_t codes = j + 1 < per_word ? wasm_v128_and(shifted, low_code) : shifted;
        sums[r] = wasm_i32x4_add(sums[r], wasm_i32x4_dot_i16x8(codes, along[j]));
      }
    }
    along += per_word;
    at += 16;
  } while (at < bytes);

  const affine map = load_affines(bits, four, bytes);
  const v128_t wholes = wasm_i32x4_add(fold_each(wasm_i32x4_add, sums), wasm_i32x4_splat(by->lacking));
  const v128_t on_codes = wasm_f32x4_mul(wasm_f32x4_convert_i32x4(wholes), wasm_f32x4_splat(asked->step));
  return multiply_add(map.scale, on_codes, wasm_f32x4_mul(map.bias, wasm_f32x4_splat(asked->sum)));
}

NOINLINE void dot_centroids(query *asked, const uint16_t *lists, uint32_t count) {
  for (uint32_t i = 0; i < count; i += 4) {
    uint32_t numbers[4];
    row_pointer four[4];
    UNROLL for (uint32_t r = 0; r < 4; r++) {
      numbers[r] = lists[min_u32(i + r, count - 1)];
      four[r] = stored_row(asked->index->centroids, numbers[r]);
    }
    const __f32x4 dots = (__f32x4)dot_four(8, asked, &asked->for_centroids, four);
    UNROLL for (uint32_t r = 0; r < 4; r++) asked->centroid_dots[numbers[r]] = dots[r];
  }
}

NOINLINE void score_codes(query *asked, row_pointer *rows, uint32_t count, float *scores) {
  uint16_t unknown[MAX_SCORED];
  const embag_table *table = asked->index->rows;
  for (uint32_t i = count; i % 4; i++) rows[i] = rows[0];
  touch_rows(table, rows, count);
  uint32_t unknown_count = 0;
  for (uint32_t i = 0; i < count; i++) {
    const uint32_t anchor = tag_of(rows[i]).anchor;
    if (!__builtin_isnan(asked->centroid_dots[anchor])) continue;
    unknown[unknown_count++] = anchor;
    // So that it is listed once.
    asked->centroid_dots[anchor] = 0;
  }
  dot_centroids(asked, unknown, unknown_count);

  for (uint32_t i = 0; i < count; i += 4) {
    row_pointer four[4];
    float on_anchors[4];
    UNROLL for (uint32_t r = 0; r < 4; r++) {
      const tag own = tag_of(rows[i + r]);
      four[r] = rows[i + r] + EMBAG_TAG_BYTES;
      on_anchors[r] = own.factor * asked->centroid_dots[own.anchor];
    }
    const v128_t on_residuals = BY_CODE_BITS(table->bits, dot_four, asked, &asked->for_rows, four);
    const v128_t dots = wasm_f32x4_add(on_residuals, wasm_v128_load(on_anchors));
    wasm_v128_store(scores + i, wasm_f32x4_mul(dots, wasm_f32x4_splat(asked->length)));
  }
}

embag_status pick_biases(const embag_array *bias, const int32_t *ids, uint32_t count, float *biases) {
  __builtin_memset(biases, 0, count * sizeof(float));
  if (is_present(bias)) host_pick(bias, ids, count, biases);
  const uint32_t finite = first_not_finite(biases, count);
  return finite < count ? fault(EMBAG_NOT_FINITE, bias, ids[finite]) : EMBAG_OK;
}

estimator estimator_for(const query *asked, float centroid_dot, float centroid_square, float margin, float length) {
  const float groups = (float)asked->index->space.width / 4;
  // Estimates have no error along the centroid, so only the rest of the query counts.
  const float across = __builtin_wasm_max_f32(1 - centroid_dot * centroid_dot * per_square(centroid_square), 0);
  const float rounding_variance = groups * asked->sum_step * asked->sum_step / 12;
  const float error = __builtin_sqrtf(SIGN_VARIANCE * across + rounding_variance);
  const float middle = groups * asked->sum_step * LARGEST_SIGNED_SUM / 2;
  return (estimator){length * asked->sum_step, length * (margin * error - middle), length * centroid_dot};
}

// The sums that some bytes of signs choose, for the 16 entries of a block. One swizzle looks up all of them.
INLINE v128_t look_up_sums(uint32_t bytes, const v128_t *signs, const v128_t *sums, v128_t low_nibble) {
  v128_t totals = wasm_i8x16_splat(0);
  UNROLL for (uint32_t i = 0; i < bytes; i++) {
    const v128_t low = wasm_i8x16_swizzle(sums[2 * i], wasm_v128_and(signs[i], low_nibble));
    const v128_t high = wasm_i8x16_swizzle(sums[2 * i + 1], wasm_v128_and(wasm_u16x8_shr(signs[i], 4), low_nibble));
    totals = wasm_i8x16_add(totals, wasm_i8x16_add(low, high));
  }
  return totals;
}

INLINE void add_widened(v128_t totals[2], v128_t bytes) {
  totals[0] = wasm_i16x8_add(totals[0], wasm_u16x8_extend_low_u8x16(bytes));
  totals[1] = wasm_i16x8_add(totals[1], wasm_u16x8_extend_high_u8x16(bytes));
}

NOINLINE void bound_entries(const query *asked, const estimator *by, const uint8_t *blocks, uint32_t block_count,
                            float *bounds) {
  const uint32_t width = asked->index->space.width;
  const v128_t low_nibble = opaque_splat(0x0f0f0f0f);
  const v128_t per_sum = wasm_f32x4_splat(by->per_sum);
  const v128_t offset = wasm_f32x4_splat(by->offset);
  const v128_t along = wasm_f32x4_splat(by->along);
  for (; block_count > 0; block_count--, blocks += block_bytes(width), bounds += LANES) {
    const entry_block *block = (const entry_block *)blocks;
    const v128_t *signs = (const v128_t *)block->signs;
    const v128_t *sums = asked->signed_sums;
    v128_t totals[2] = {0};
    uint32_t left = width / 8;
    for (; left >= BYTES_PER_RUN; left -= BYTES_PER_RUN, signs += BYTES_PER_RUN, sums += 2 * BYTES_PER_RUN) {
      add_widened(totals, look_up_sums(BYTES_PER_RUN, signs, sums, low_nibble));
    }
    for (; left > 0; left -= 2, signs += 2, sums += 4) add_widened(totals, look_up_sums(2, signs, sums, low_nibble));

    UNROLL for (uint32_t i = 0; i < 4; i++) {
      const v128_t half = totals[i / 2];
      const v128_t whole = i % 2 ? wasm_i32x4_extend_high_i16x8(half) : wasm_i32x4_extend_low_i16x8(half);
      const v128_t on_signs = multiply_add(wasm_f32x4_convert_i32x4(whole), per_sum, offset);
      const v128_t on_centroid = wasm_f32x4_mul(wasm_v128_load(block->factors + 4 * i), along);
      wasm_v128_store(bounds + 4 * i, multiply_add(wasm_v128_load(block->scales + 4 * i), on_signs, on_centroid));
    }
  }
}

EXPORT("scoreIds") COMPACT embag_status embag_score_ids(const embag_index_scoring *job) {
  query asked;
  int32_t ids[MAX_SCORED];
  row_pointer rows[MAX_SCORED];
  float scores[MAX_SCORED];
  float results[MAX_SCORED];
  embag_status status = open_query(&asked, &job->index, &job->query);
  if (status) return status;
  for (uint32_t first = 0; first < job->ids.length; first += MAX_SCORED) {
    const uint32_t count = min_u32(job->ids.length - first, MAX_SCORED);
    read_array(&job->ids, first, count, ids);
    status = pick_biases(&job->bias, ids, count, results);
    if (status) return status;

    uint32_t places[MAX_SCORED];
    uint32_t live = 0;
    for (uint32_t i = 0; i < count; i++) {
      places[live] = i;
      rows[live] = row_of(job->index.rows, ids[i]);
      live += rows[live] != NULL;
    }
    if (live > 0) score_codes(&asked, rows, live, scores);
    for (uint32_t i = 0; i < live; i++) results[places[i]] += scores[i];
    write_array(&job->out, first, count, results);
  }
  return EMBAG_OK;
}
