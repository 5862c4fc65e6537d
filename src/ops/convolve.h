// The ways to compute a convolution. All give exactly the same sums.
#ifndef EMBAG_CONVOLVE_H
#define EMBAG_CONVOLVE_H

#include "gemm.h"

// steps = (float(sum) + offsets[o]) · multipliers[o], for output channel o. Both have CODES floats of slack.
typedef struct {
  const float *offsets, *multipliers;
} Rescale;

typedef struct {
  double (*packed_bytes)(const Filter *filter);
  double (*scratch_bytes)(const Filter *filter);
  void (*pack)(const Packing *job);
  void (*convolve)(const Convolution *job, uint32_t samples, Rescale rescale, void *scratch);
} Algorithm;

// Any filter, as matrix products.
extern const Algorithm BY_MATRICES;
// Filters with one input and one output to a group.
extern const Algorithm DEPTHWISE;

INLINE uint32_t taps_of(const Filter *filter) { return filter->height * filter->width; }

// The first input that output i reads. One in the padding before the image wraps around, so that a single unsigned
// comparison with `from` tells whether an input is inside.
INLINE uint32_t first_input(ConvAxis axis, uint32_t i) { return i * axis.stride - axis.padding; }

INLINE bool all_inside(ConvAxis axis, uint32_t first, uint32_t taps) {
  return first < axis.from && first + (taps - 1) * axis.dilation < axis.from;
}

typedef struct {
  v128_t offsets, multipliers;
} Factors;

INLINE Factors factors_at(Rescale rescale, uint32_t channel) {
  return (Factors){wasm_v128_load(rescale.offsets + channel), wasm_v128_load(rescale.multipliers + channel)};
}

INLINE v128_t rescaled(v128_t sums, Factors factors) {
  return wasm_f32x4_mul(wasm_f32x4_add(wasm_f32x4_convert_i32x4(sums), factors.offsets), factors.multipliers);
}

// ---- By matrices
//
// How a convolution becomes matrix products. Its output pixels are taken a tile at a time:
//
//   im2col       the codes under a tile, less their zero point   → patches  [height][width][inputs]
//   map_inputs   the scheme's input map                          → operands [product][depth]
//   gemm         four tiles by a panel of the packed weights     → sums     [product][tile][8]
//   map_outputs  the scheme's output map                         → totals   [pixel][the panel's channels]
//   requantize   rescale and round                               → codes
//
// Packed weights are int16 [group][panel][product][depth / 2][8][2], and zero where there is no channel.

enum { MAX_PARTS = 4, MAX_PRODUCTS = 49 };

typedef struct Tiling Tiling;

struct Tiling {
  // These three are specialised for the scheme. The plain one lacks the first two: its patches are already operands,
  // and its sums totals.
  void (*map_inputs)(const Tiling *tiling, int16_t *patches, int16_t *operands);
  void (*map_outputs)(Sums *sums, uint32_t tiles, int32_t *totals);
  // Packs the panel that starts at channel `first`, in a group that stops at `end`.
  void (*pack_panel)(const Tiling *tiling, const Packing *job, uint32_t first, uint32_t end, int16_t *packed);

  uint32_t height, width;  // of a patch
  uint32_t side;           // a patch gives side × side pixels
  uint32_t patch_length;   // with any room after it
  uint32_t parts;          // a tile has this many patches, and a panel this many times 8 channels
  uint32_t products, depth;
  uint32_t spacing;  // from one input of the scheme to the next, in a tile's patches
};

// Chooses the fastest scheme that is exact for the filter.
Tiling tiling_for(const Filter *filter);

INLINE uint32_t square_of(uint32_t n) { return n * n; }

#endif
