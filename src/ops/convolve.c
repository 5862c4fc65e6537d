// What all convolutions share: the choice of an algorithm, the check on the weights, and the scales.
#include "convolve.h"

static const Algorithm *algorithm_for(const Filter *filter) {
  return filter->groups > 1 && filter->inputs == 1 && filter->outputs == 1 ? &DEPTHWISE : &BY_MATRICES;
}

static uint32_t rescale_length(const Filter *filter) {
  return round_up(filter->groups * filter->outputs, FLOATS) + CODES;
}

double packed_bytes(const Filter *filter) { return algorithm_for(filter)->packed_bytes(filter); }

double scratch_bytes(const Filter *filter) {
  return 2.0 * sizeof(float) * rescale_length(filter) + algorithm_for(filter)->scratch_bytes(filter);
}

static bool sum_fits(const int8_t *codes, uint32_t count, int32_t zero_point) {
  uint32_t total = 0;
  for (uint32_t i = 0; i < count; i++) {
    total += __builtin_abs(codes[i] - zero_point);
    if (total > INT32_MAX / UINT8_MAX) return false;
  }
  return true;
}

embag_status pack(const Packing *job) {
  const Filter *filter = &job->filter;
  const uint32_t count = filter->inputs * taps_of(filter);
  if (count > INT32_MAX / UINT8_MAX / filter->largest_weight) {
    for (uint32_t channel = 0; channel < filter->groups * filter->outputs; channel++) {
      if (!sum_fits(job->codes + channel * count, count, job->zero_points[channel])) return EMBAG_SUM_OVERFLOWS;
    }
  }
  algorithm_for(filter)->pack(job);
  return EMBAG_OK;
}

embag_status convolve(const Convolution *job, uint32_t samples) {
  const Filter *filter = &job->filter;
  float *offsets = job->scratch;
  float *multipliers = offsets + rescale_length(filter);
  const v128_t input_scale = wasm_f32x4_splat(job->input.scale);
  const v128_t output_scale = wasm_f32x4_splat(job->output.scale);
  const uint32_t channels = filter->groups * filter->outputs;
  for (uint32_t at = 0; at < channels; at += FLOATS) {
    const v128_t unit = wasm_f32x4_mul(input_scale, load_within(job->scales + at, channels - at));
    wasm_v128_store(offsets + at, wasm_f32x4_div(load_within(job->biases + at, channels - at), unit));
    wasm_v128_store(multipliers + at, wasm_f32x4_div(unit, output_scale));
  }
  algorithm_for(filter)->convolve(job, samples, (Rescale){offsets, multipliers}, multipliers + rescale_length(filter));
  return EMBAG_OK;
}
