// Convolution as matrix products. The operands of a block of tiles stay in the cache while every panel of the weights
// passes over them.
#include <string.h>

#include "gather.h"

enum { BLOCK_PIXELS = 128 };

static uint32_t tile_length(const Tiling *tiling) { return tiling->products * tiling->depth; }
static uint32_t tile_pixels(const Tiling *tiling) { return tiling->parts * square_of(tiling->side); }
static uint32_t panel_length(const Tiling *tiling) { return tile_length(tiling) * COLUMNS; }
static uint32_t panel_channels(const Tiling *tiling) { return tiling->parts * COLUMNS; }
static uint32_t panels_of(const Tiling *tiling, const Filter *filter) {
  return divide_up(filter->outputs, panel_channels(tiling));
}

// Scratch holds four patches to spread, and then the operands if they are too long for the buffer on the stack.
static uint32_t staging_length(const Tiling *tiling) {
  return tiling->spread ? ROWS * tiling->patch_length + SHORTS : 0;
}
static uint32_t operand_pitch(const Tiling *tiling) { return max_u32(tile_length(tiling) + SHORTS, BEST_PITCH); }

static double matrices_scratch_bytes(const Filter *filter) {
  const Tiling tiling = tiling_for(filter);
  const double operands = operand_pitch(&tiling) == BEST_PITCH ? 0 : ROWS * operand_pitch(&tiling);
  return sizeof(int16_t) * (staging_length(&tiling) + operands);
}

static double matrices_packed_bytes(const Filter *filter) {
  const Tiling tiling = tiling_for(filter);
  return (double)sizeof(int16_t) * panel_length(&tiling) * panels_of(&tiling, filter) * filter->groups;
}

static void matrices_pack(const Packing *job) {
  const Tiling tiling = tiling_for(&job->filter);
  const uint32_t outputs = job->filter.outputs;
  int16_t *packed = job->packed;
  for (uint32_t group = 0; group < job->filter.groups; group++) {
    for (uint32_t at = 0; at < outputs; at += panel_channels(&tiling), packed += panel_length(&tiling)) {
      tiling.pack_panel(&tiling, job, group * outputs + at, (group + 1) * outputs, packed);
    }
  }
}

typedef struct {
  Tiling tiling;
  Walk walk;
  Rescale rescale;
  Rows staging, operands;
  int32_t *totals;
  uint8_t **targets;  // of each pixel of the block
} Run;

// The last tile may lack some patches, whose room keeps what it held.
static void load_block(Run *run, uint32_t patches) {
  const Tiling *tiling = &run->tiling;
  if (!tiling->spread) {
    gather(&run->walk, patches, run->operands, run->targets);
    return;
  }
  for (uint32_t done = 0, tile = 0; done < patches; done += ROWS) {
    const uint32_t count = min_u32(patches - done, ROWS);
    gather(&run->walk, count, run->staging, run->targets + done * square_of(tiling->side));
    for (uint32_t i = 0; i < count; i += tiling->parts) {
      tiling->spread(tiling, item_at(run->staging, i), item_at(run->operands, tile++));
    }
  }
}

// Stores the eight channels from `channel` of each pixel. Two pixels make a vector of codes.
static NOINLINE void finish(const Run *run, const int32_t *totals, uint32_t pixels, uint32_t channel) {
  const Encoder encoder = encoder_of(&run->walk.job->output);
  const uint32_t outputs = run->walk.job->filter.outputs;
  const uint32_t pitch = run->tiling.parts * COLUMNS;
  const uint32_t count = min_u32(outputs - channel, COLUMNS);
  const Factors factors[2] = {factors_at(run->rescale, run->walk.group * outputs + channel),
                              factors_at(run->rescale, run->walk.group * outputs + channel + FLOATS)};
  for (uint32_t pixel = 0; pixel < pixels; pixel += 2, totals += 2 * pitch) {
    v128_t steps[4];
    UNROLL for (uint32_t i = 0; i < 4; i++) {
      steps[i] = rescaled(wasm_v128_load(totals + i / 2 * pitch + i % 2 * FLOATS), factors[i % 2]);
    }
    const v128_t codes = to_codes(steps, encoder);
    uint8_t *const first = run->targets[pixel];
    uint8_t *const second = pixel + 1 < pixels ? run->targets[pixel + 1] : NULL;
    if (__builtin_expect(count == COLUMNS && first && second, true)) {
      wasm_v128_store64_lane(first + channel, codes, 0);
      wasm_v128_store64_lane(second + channel, codes, 1);
    } else {
      if (first) store_within(first + channel, codes, count);
      if (second) store_within(second + channel, swap_halves(codes), count);
    }
  }
}

static void convolve_block(const Run *run, uint32_t patches) {
  _Alignas(v128_t) Sums tile_sums[MOST_PRODUCTS];
  const Tiling *tiling = &run->tiling;
  const Convolution *job = run->walk.job;
  const uint32_t tiles = divide_up(patches, tiling->parts);
  const uint32_t outputs = job->filter.outputs;
  const uint32_t channels = panel_channels(tiling);
  const int16_t *weights = job->packed + run->walk.group * panels_of(tiling, &job->filter) * panel_length(tiling);
  for (uint32_t first = 0; first < outputs; first += channels, weights += panel_length(tiling)) {
    for (uint32_t tile = 0; tile < tiles; tile += ROWS) {
      const uint32_t rows = min_u32(tiles - tile, ROWS);
      int32_t *totals = run->totals + tile * tile_pixels(tiling) * channels;
      multiply(item_at(run->operands, tile), rows, run->operands.pitch, weights, tiling->products, tiling->depth,
               tiling->collect ? tile_sums : (Sums *)totals);
      if (tiling->collect) tiling->collect(tile_sums, rows, totals);
    }
    for (uint32_t at = 0; at < channels && first + at < outputs; at += COLUMNS) {
      finish(run, run->totals + at, patches * square_of(tiling->side), first + at);
    }
  }
}

// Blocks are of about equal size, lest the weights be fetched once more for a tile or two.
static uint32_t patches_in_block(const Tiling *tiling, uint32_t patches) {
  const uint32_t in_row = (operand_pitch(tiling) - SHORTS) / tile_length(tiling);
  const uint32_t step = ROWS * tiling->parts;
  const uint32_t blocks = divide_up(patches, min_u32(in_row, BLOCK_PIXELS / ROWS / tile_pixels(tiling)) * step);
  return round_up(divide_up(patches, blocks), step);
}

static void matrices_convolve(const Convolution *job, uint32_t samples, Rescale rescale, void *scratch) {
  _Alignas(64) int16_t block_operands[ROWS * BEST_PITCH];
  _Alignas(64) int32_t totals[BLOCK_PIXELS * MOST_PARTS * COLUMNS];
  uint8_t *targets[BLOCK_PIXELS];
  Run run = {.tiling = tiling_for(&job->filter), .rescale = rescale, .totals = totals, .targets = targets};
  const Tiling *tiling = &run.tiling;
  const uint32_t pitch = operand_pitch(tiling);
  run.staging = (Rows){scratch, tiling->patch_length, 0};
  run.operands = (Rows){pitch == BEST_PITCH ? block_operands : run.staging.start + staging_length(tiling), pitch,
                        tile_length(tiling)};
  // What no gather overwrites must still be small, or its sums would wrap in int16 and not cancel.
  if (tiling->spread) memset(scratch, 0, sizeof(int16_t) * staging_length(tiling));

  const uint32_t patches = samples * divide_up(job->y.to, tiling->side) * divide_up(job->x.to, tiling->side);
  const uint32_t block = patches_in_block(tiling, patches);
  for (uint32_t group = 0; group < job->filter.groups; group++) {
    run.walk = (Walk){.job = job, .tiling = tiling, .group = group};
    for (uint32_t done = 0; done < patches; done += block) {
      load_block(&run, min_u32(patches - done, block));
      convolve_block(&run, min_u32(patches - done, block));
    }
  }
}

const Method BY_MATRICES = {matrices_packed_bytes, matrices_scratch_bytes, matrices_pack, matrices_convolve};
