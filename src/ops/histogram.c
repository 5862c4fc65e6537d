// A histogram's two passes over its values: one finds their range, and the other counts them.
#include "codes.h"

embag_status widen_range(const RangeSearch *job) {
  const RangeSearch own = *job;
  v128_t least = wasm_f32x4_splat(own.range[0]);
  v128_t greatest = wasm_f32x4_splat(own.range[1]);
  v128_t faults = wasm_i32x4_splat(0);
  for (uint32_t at = 0; at < own.count; at += FLOATS) {
    const v128_t values = load_within(own.values + at, own.count - at);
    least = wasm_f32x4_pmin(least, values);
    greatest = wasm_f32x4_pmax(greatest, values);
    // x − x has no bit set, unless x is NaN or infinite.
    faults = wasm_v128_or(faults, wasm_f32x4_sub(values, values));
  }
  own.range[0] = wasm_f32x4_extract_lane(min_lanes(least), 0);
  own.range[1] = wasm_f32x4_extract_lane(max_lanes(greatest), 0);
  return wasm_v128_any_true(faults) ? EMBAG_NOT_FINITE : EMBAG_OK;
}

embag_status tally(const Tally *job) {
  const Tally own = *job;
  const v128_t zero = wasm_f32x4_splat(0);
  const v128_t bins_per_unit = wasm_f32x4_splat(own.bins_per_unit);
  const v128_t first_bin = wasm_i32x4_splat(own.first_bin);
  const v128_t bin_of_zeros = wasm_u32x4_splat(own.bins);
  for (uint32_t at = 0; at < own.count; at += FLOATS) {
    const uint32_t left = own.count - at;
    const v128_t values = load_within(own.values + at, left);
    v128_t bins = round_to_i32(wasm_f32x4_floor(wasm_f32x4_mul(values, bins_per_unit)));
    // A negative value whose product underflowed to zero belongs to bin −1.
    bins = wasm_v128_or(bins, wasm_v128_and(wasm_f32x4_lt(values, zero), wasm_i32x4_eq(bins, zero)));
    bins = wasm_u32x4_min(wasm_v128_or(wasm_i32x4_sub(bins, first_bin), wasm_f32x4_eq(values, zero)), bin_of_zeros);
    own.counts[wasm_u32x4_extract_lane(bins, 0)]++;
    if (left > 1) own.counts[wasm_u32x4_extract_lane(bins, 1)]++;
    if (left > 2) own.counts[wasm_u32x4_extract_lane(bins, 2)]++;
    if (left > 3) own.counts[wasm_u32x4_extract_lane(bins, 3)]++;
  }
  return EMBAG_OK;
}
