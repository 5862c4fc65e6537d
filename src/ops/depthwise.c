// Depthwise convolution: sixteen channels at a time, with taps zipped in pairs for the dot product.
//
// Packed weights are int16 [channels / 16][pairs of taps][16][2], and zero where there is no channel or tap.
#include <string.h>

#include "convolve.h"

enum { PAIR_WEIGHTS = 2 * CODES };

static uint32_t pairs_of(const Filter *filter) { return divide_up(taps_of(filter), 2); }
static uint32_t padded_channels(const Filter *filter) { return round_up(filter->groups, CODES); }

static double depthwise_packed_bytes(const Filter *filter) {
  return 2.0 * sizeof(int16_t) * padded_channels(filter) * pairs_of(filter);
}

static void depthwise_pack(const Packing *job) {
  const uint32_t taps = taps_of(&job->filter);
  const uint32_t pairs = pairs_of(&job->filter);
  memset(job->packed, 0, (size_t)depthwise_packed_bytes(&job->filter));
  for (uint32_t channel = 0; channel < job->filter.groups; channel++) {
    int16_t *packed = job->packed + channel / CODES * pairs * PAIR_WEIGHTS + channel % CODES * 2;
    for (uint32_t tap = 0; tap < taps; tap++) {
      packed[tap / 2 * PAIR_WEIGHTS + tap % 2] =
          (int16_t)(job->codes[channel * taps + tap] - job->zero_points[channel]);
    }
  }
}

// Where a tap's pixel is, and how far it moves from one output to the next.
typedef struct {
  const uint8_t *pixel;
  uint32_t step;
} Tap;

typedef struct {
  int32_t *starts;  // [padded channels]: −zero point · Σw, so that codes need no subtraction
  uint8_t *blank;   // [padded channels]: a pixel of the padding
  Tap *taps;        // [2 · pairs]
} Scratch;

static double depthwise_scratch_bytes(const Filter *filter) {
  return (sizeof(int32_t) + 1.0) * padded_channels(filter) + 2.0 * sizeof(Tap) * pairs_of(filter);
}

static Scratch prepare(const Convolution *job, int32_t *starts) {
  const uint32_t channels = padded_channels(&job->filter);
  const uint32_t pairs = pairs_of(&job->filter);
  uint8_t *blank = (uint8_t *)(starts + channels);
  Tap *taps = (Tap *)(blank + channels);
  const v128_t minus_zero = wasm_i16x8_splat((int16_t)-unsigned_zero(&job->input));
  for (uint32_t at = 0; at < channels; at += FLOATS) {
    const int16_t *weights = job->packed + at / CODES * pairs * PAIR_WEIGHTS + at % CODES * 2;
    v128_t sums = wasm_i32x4_splat(0);
    for (uint32_t pair = 0; pair < pairs; pair++) {
      sums = add_products(sums, minus_zero, wasm_v128_load(weights + pair * PAIR_WEIGHTS));
    }
    wasm_v128_store(starts + at, sums);
  }
  memset(blank, job->input.zero_point, channels);
  taps[2 * pairs - 1] = (Tap){blank, 0};
  return (Scratch){starts, blank, taps};
}

static void aim_taps(const Convolution *job, const Scratch *scratch, const uint8_t *image, uint32_t top,
                     uint32_t left) {
  const uint32_t channels = job->filter.groups;
  Tap *tap = scratch->taps;
  for (uint32_t i = 0, y = top; i < job->filter.height; i++, y += job->y.dilation) {
    for (uint32_t j = 0, x = left; j < job->filter.width; j++, x += job->x.dilation) {
      const bool inside = y < job->y.from && x < job->x.from;
      *tap++ =
          inside ? (Tap){image + (y * job->x.from + x) * channels, job->x.stride * channels} : (Tap){scratch->blank, 0};
    }
  }
}

INLINE void add_pair(v128_t sums[4], v128_t first, v128_t second, const int16_t *weights) {
  const v128_t zipped[2] = {zip_low(first, second), zip_high(first, second)};
  UNROLL for (uint32_t i = 0; i < 4; i++) {
    const v128_t wide =
        i % 2 ? wasm_u16x8_extend_high_u8x16(zipped[i / 2]) : wasm_u16x8_extend_low_u8x16(zipped[i / 2]);
    sums[i] = add_products(sums[i], wide, wasm_v128_load(weights + i * SHORTS));
  }
}

// Computes `count` neighbouring pixels, whose taps are all inside the image or all outside it alike.
INLINE void convolve_run(const Convolution *job, const Scratch *scratch, Rescale rescale, uint8_t *target,
                         uint32_t count) {
  const uint32_t channels = job->filter.groups;
  const Tap *const taps = scratch->taps;
  const Tap *const end = taps + 2 * pairs_of(&job->filter);
  const int32_t *const starts = scratch->starts;
  const int16_t *const packed = job->packed;
  const Encoder encoder = encoder_of(&job->output);
  const v128_t flip = sign_flip(&job->input);
  for (uint32_t x = 0; x < count; x++, target += channels) {
    const int16_t *weights = packed;
    for (uint32_t at = 0; at < channels; at += CODES) {
      v128_t sums[4];
      UNROLL for (uint32_t i = 0; i < 4; i++) sums[i] = wasm_v128_load(starts + at + i * FLOATS);
      for (const Tap *tap = taps; tap != end; tap += 2, weights += PAIR_WEIGHTS) {
        const v128_t first = wasm_v128_load(tap[0].pixel + x * tap[0].step + at);
        const v128_t second = wasm_v128_load(tap[1].pixel + x * tap[1].step + at);
        add_pair(sums, wasm_v128_xor(first, flip), wasm_v128_xor(second, flip), weights);
      }
      UNROLL for (uint32_t i = 0; i < 4; i++) sums[i] = rescaled(sums[i], factors_at(rescale, at + i * FLOATS));
      store_within(target + at, to_codes(sums, encoder), channels - at);
    }
  }
}

// How many outputs from x on have the same taps inside the image.
static uint32_t run_length(ConvAxis axis, uint32_t taps, uint32_t x) {
  const uint32_t first = first_input(axis, x);
  if (!all_inside(axis, first, taps)) return 1;
  return (axis.from - 1 - first - (taps - 1) * axis.dilation) / axis.stride + 1;
}

static void depthwise_convolve(const Convolution *job, uint32_t samples, Rescale rescale, void *memory) {
  const Scratch scratch = prepare(job, memory);
  const uint32_t channels = job->filter.groups;
  uint8_t *target = job->target;
  for (uint32_t sample = 0; sample < samples; sample++) {
    const uint8_t *image = job->source + sample * job->y.from * job->x.from * channels;
    for (uint32_t y = 0; y < job->y.to; y++) {
      for (uint32_t x = 0; x < job->x.to;) {
        const uint32_t count = run_length(job->x, job->filter.width, x);
        aim_taps(job, &scratch, image, first_input(job->y, y), first_input(job->x, x));
        convolve_run(job, &scratch, rescale, target, count);
        target += count * channels;
        x += count;
      }
    }
  }
}

const Algorithm DEPTHWISE = {depthwise_packed_bytes, depthwise_scratch_bytes, depthwise_pack, depthwise_convolve};
