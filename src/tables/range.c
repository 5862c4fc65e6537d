// The search alternates two steps, each of which can only lower the error: round the values to a grid, then fit the
// grid to those codes by least squares. The four lanes follow four starts at once, so nothing is summed across lanes.
#include "range.h"

enum { STARTS = 4, SCOUTING_ROUNDS = 2, POLISHING_ROUNDS = 3 };

// The starts pair each of these with each: how much of the way from an extreme to the mean is cut off.
static const float CLIPS_8[STARTS] = {-0.004F, 0, 0.004F, 0.008F};
static const float CLIPS_4[STARTS] = {-0.02F, 0.05F, 0.12F, 0.22F};
static const float CLIPS_2[STARTS] = {0, 0.22F, 0.42F, 0.62F};

// A found grid must beat PyTorch's by more than float32 sums could be off.
static const float CLEARLY_BETTER = 0.998F;

// Value ≈ scale · code + bias on the centred row. `gain` is how much of Σ value² that explains.
typedef struct {
  v128_t scale;
  v128_t bias;
  v128_t gain;
} fit;

NOINLINE grid span_extremes(uint32_t bits, v128_t least, v128_t greatest) {
  const v128_t steps = wasm_f32x4_splat((float)(int32_t)largest_code(bits));
  const v128_t one = wasm_f32x4_splat(1);
  if (bits == 8) {
    const v128_t range = wasm_f32x4_sub(greatest, least);
    return (grid){wasm_f32x4_div(range, steps), least,
                  wasm_f32x4_div(steps, wasm_f32x4_add(range, wasm_f32x4_splat(1e-8F)))};
  }
  const v128_t bias = round_to_half(least);
  v128_t scale = round_to_half(wasm_f32x4_div(wasm_f32x4_sub(greatest, bias), steps));
  scale = wasm_v128_bitselect(one, scale, wasm_f32x4_eq(scale, wasm_f32x4_splat(0)));
  return (grid){scale, bias, wasm_f32x4_div(one, scale)};
}

INLINE v128_t nearest_code(v128_t steps_from_bias, v128_t largest) {
  return wasm_f32x4_nearest(wasm_f32x4_pmin(wasm_f32x4_pmax(steps_from_bias, wasm_f32x4_splat(0)), largest));
}

INLINE fit choose(v128_t first_wins, fit first, fit second) {
  return (fit){wasm_v128_bitselect(first.scale, second.scale, first_wins),
               wasm_v128_bitselect(first.bias, second.bias, first_wins),
               wasm_v128_bitselect(first.gain, second.gain, first_wins)};
}

static NOINLINE fit refit(const float *centred, fit from, uint32_t dim, v128_t largest, uint32_t rounds) {
  const v128_t per_value = wasm_f32x4_splat(1 / (float)(int32_t)dim);
  while (rounds--) {
    const v128_t per_step = wasm_f32x4_div(wasm_f32x4_splat(1), from.scale);
    const v128_t zero_point = wasm_f32x4_neg(wasm_f32x4_mul(from.bias, per_step));
    v128_t codes = wasm_f32x4_splat(0);
    v128_t squares = codes;
    v128_t products = codes;
    for (uint32_t i = 0; i < dim; i++) {
      const v128_t value = wasm_v128_load32_splat(centred + i);
      const v128_t code = nearest_code(multiply_add(value, per_step, zero_point), largest);
      codes = wasm_f32x4_add(codes, code);
      squares = multiply_add(code, code, squares);
      products = multiply_add(code, value, products);
    }
    const v128_t mean_code = wasm_f32x4_mul(codes, per_value);
    const v128_t scale = wasm_f32x4_div(products, wasm_f32x4_sub(squares, wasm_f32x4_mul(codes, mean_code)));
    const fit next = {scale, wasm_f32x4_neg(wasm_f32x4_mul(scale, mean_code)), wasm_f32x4_mul(scale, products)};
    // Codes that are all equal fit nothing.
    from = choose(wasm_v128_andnot(wasm_f32x4_gt(scale, wasm_f32x4_splat(0)), not_finite(scale)), next, from);
  }
  return from;
}

// The best that each lane finds for the centred row, which runs from `least` to `least` + 1.
static fit search(uint32_t bits, const float *centred, uint32_t dim, float least) {
  const float *clips = bits == 8 ? CLIPS_8 : bits == 4 ? CLIPS_4 : CLIPS_2;
  const v128_t largest = wasm_f32x4_splat((float)(int32_t)largest_code(bits));
  const v128_t tops =
      wasm_f32x4_mul(wasm_f32x4_splat(least + 1), wasm_f32x4_sub(wasm_f32x4_splat(1), wasm_v128_load(clips)));
  fit best = {0};
  for (uint32_t start = 0; start < STARTS; start++) {
    const v128_t bottom = wasm_f32x4_splat(least * (1 - clips[start]));
    const fit from = {wasm_f32x4_div(wasm_f32x4_sub(tops, bottom), largest), bottom, wasm_f32x4_splat(0)};
    const fit found = refit(centred, from, dim, largest, SCOUTING_ROUNDS);
    best = choose(wasm_f32x4_gt(best.gain, found.gain), best, found);
  }
  return refit(centred, best, dim, largest, POLISHING_ROUNDS);
}

// The squared error, times `factor`², of the row as it would be packed and unpacked.
static NOINLINE v128_t measure(uint32_t bits, const float *row, uint32_t dim, grid lanes, float factor) {
  const v128_t largest = wasm_f32x4_splat((float)(int32_t)largest_code(bits));
  v128_t error = wasm_f32x4_splat(0);
  for (uint32_t i = 0; i < dim; i++) {
    const v128_t value = wasm_v128_load32_splat(row + i);
    const v128_t code = nearest_code(wasm_f32x4_mul(wasm_f32x4_sub(value, lanes.bias), lanes.per_step), largest);
    const v128_t miss =
        wasm_f32x4_mul(wasm_f32x4_sub(multiply_add(code, lanes.scale, lanes.bias), value), wasm_f32x4_splat(factor));
    error = multiply_add(miss, miss, error);
  }
  return error;
}

INLINE v128_t splat_lane(v128_t v, uint32_t lane) { return wasm_f32x4_splat(((__f32x4)v)[lane]); }

NOINLINE grid fit_row(uint32_t bits, const float *row, uint32_t dim, float least, float greatest) {
  const grid plain = span_extremes(bits, wasm_f32x4_splat(least), wasm_f32x4_splat(greatest));
  const float range = greatest - least;
  const float per_range = 1 / range;
  if (!__builtin_isfinite(per_range)) return plain;

  // The row less its mean, over its range, which keeps squares far from overflow and sums from cancelling.
  float centred[EMBAG_MAX_DIM];
  float mean = 0;  // above the least value, in ranges
  for (uint32_t i = 0; i < dim; i++) mean += centred[i] = (row[i] - least) * per_range;
  mean /= (float)(int32_t)dim;
  for (uint32_t i = 0; i < dim; i++) centred[i] -= mean;

  const fit found = search(bits, centred, dim, -mean);
  grid lanes = {
      .scale = wasm_f32x4_mul(found.scale, wasm_f32x4_splat(range)),
      .bias = multiply_add(wasm_f32x4_add(found.bias, wasm_f32x4_splat(mean)), wasm_f32x4_splat(range),
                           wasm_f32x4_splat(least)),
  };
  v128_t unusable = not_finite(multiply_add(lanes.scale, wasm_f32x4_splat(255), lanes.bias));
  if (bits < 8) {
    lanes.scale = round_to_half(lanes.scale);
    lanes.bias = round_to_half(lanes.bias);
    unusable = wasm_v128_or(beyond_half(lanes.scale), beyond_half(lanes.bias));
  }
  lanes.per_step = wasm_f32x4_div(wasm_f32x4_splat(1), lanes.scale);
  unusable = wasm_v128_or(unusable, not_finite(lanes.per_step));

  const v128_t errors =
      wasm_v128_bitselect(wasm_f32x4_splat(__builtin_inff()), measure(bits, row, dim, lanes, per_range), unusable);
  const v128_t lowest = min_lanes(errors);
  const float to_beat = wasm_f32x4_extract_lane(measure(bits, row, dim, plain, per_range), 0) * CLEARLY_BETTER;
  if (!(wasm_f32x4_extract_lane(lowest, 0) < to_beat)) return plain;
  const uint32_t lane = (uint32_t)__builtin_ctz(wasm_i32x4_bitmask(wasm_f32x4_eq(errors, lowest)));
  return (grid){splat_lane(lanes.scale, lane), splat_lane(lanes.bias, lane), splat_lane(lanes.per_step, lane)};
}
