// SOFTMAX and NORMALIZE, which each make a few passes over a row.
#include "formulas.h"
#include "steps.h"

// The vector at `at`, with `filler` in the lanes past the row's end.
INLINE v128_t load_filled(const float *row, uint32_t at, uint32_t size, v128_t filler) {
  return wasm_v128_bitselect(wasm_v128_load(row + at), filler, first_lanes((int32_t)(size - at)));
}

INLINE void softmax_row(const float *from, float *to, uint32_t size, v128_t least_peak, v128_t least_sum) {
  const uint32_t last = (size - 1) & ~3U;
  const v128_t tail = load_filled(from, last, size, ALL(-__builtin_inff()));
  // A NaN may be passed over here, since it reaches the sum.
  v128_t peak = wasm_f32x4_pmax(least_peak, tail);
  for (uint32_t at = 0; at < last; at += FLOATS) peak = wasm_f32x4_pmax(peak, wasm_v128_load(from + at));
  peak = max_lanes(peak);

  const v128_t tail_powers = normal_exponential(wasm_f32x4_sub(tail, peak));
  v128_t sums = tail_powers;
  for (uint32_t at = 0; at < last; at += FLOATS) {
    const v128_t powers = normal_exponential(wasm_f32x4_sub(wasm_v128_load(from + at), peak));
    wasm_v128_store(to + at, powers);
    sums = wasm_f32x4_add(sums, powers);
  }
  const v128_t share = wasm_f32x4_div(ALL(1), wasm_f32x4_pmax(sum_lanes(sums), least_sum));
  for (uint32_t at = 0; at < last; at += FLOATS)
    wasm_v128_store(to + at, wasm_f32x4_mul(wasm_v128_load(to + at), share));
  store_floats(to + last, wasm_f32x4_mul(tail_powers, share), sizeof(float) * (size - last));
}

NOINLINE void softmax(const RowScaling *job, uint32_t samples) {
  const RowScaling own = *job;
  // A row with a finite peak sums to at least 1. So these bounds change only a row that is all −∞, to zeros.
  const v128_t least_peak = wasm_f32x4_splat(own.is_safe ? -__FLT_MAX__ : -__builtin_inff());
  for (uint32_t sample = 0; sample < samples; sample++) {
    for (uint32_t row = 0; row < own.rows; row++) {
      softmax_row(row_at(own.source, sample, row), row_at(own.target, sample, row), own.size, least_peak, ALL(1));
    }
  }
}

INLINE void normalize_row(const float *from, float *to, uint32_t size, v128_t count, v128_t epsilon) {
  const uint32_t last = (size - 1) & ~3U;
  // The mean is found from the first value, so that a row of equal values gives exact zeros.
  const v128_t origin = wasm_v128_load32_splat(from);
  v128_t sums = wasm_f32x4_sub(load_filled(from, last, size, origin), origin);
  for (uint32_t at = 0; at < last; at += FLOATS)
    sums = wasm_f32x4_add(sums, wasm_f32x4_sub(wasm_v128_load(from + at), origin));
  const v128_t mean = wasm_f32x4_add(origin, wasm_f32x4_div(sum_lanes(sums), count));

  const v128_t tail = wasm_f32x4_sub(load_filled(from, last, size, mean), mean);
  v128_t squares = wasm_f32x4_mul(tail, tail);
  for (uint32_t at = 0; at < last; at += FLOATS) {
    const v128_t centred = wasm_f32x4_sub(wasm_v128_load(from + at), mean);
    squares = multiply_add(centred, centred, squares);
  }
  const v128_t variance = wasm_f32x4_div(sum_lanes(squares), count);
  const v128_t factor = wasm_f32x4_div(ALL(1), wasm_f32x4_sqrt(wasm_f32x4_add(variance, epsilon)));
  for (uint32_t at = 0; at < last; at += FLOATS) {
    wasm_v128_store(to + at, wasm_f32x4_mul(wasm_f32x4_sub(wasm_v128_load(from + at), mean), factor));
  }
  store_floats(to + last, wasm_f32x4_mul(tail, factor), sizeof(float) * (size - last));
}

NOINLINE void normalize(const RowScaling *job, uint32_t samples) {
  const RowScaling own = *job;
  const v128_t count = wasm_f32x4_splat((float)(int32_t)own.size);
  const v128_t epsilon = wasm_f32x4_splat(own.epsilon);
  for (uint32_t sample = 0; sample < samples; sample++) {
    for (uint32_t row = 0; row < own.rows; row++) {
      normalize_row(row_at(own.source, sample, row), row_at(own.target, sample, row), own.size, count, epsilon);
    }
  }
}
