// Convolution as matrix products. The operands of a block of tiles stay in the cache while every panel of the weights
// passes over them.
#include <stddef.h>
#include <string.h>

#include "convolve.h"

// ---- im2col: a walk over the output, which copies the patch of inputs under each tile

typedef struct {
  const Convolution *job;
  const Tiling *tiling;
  uint32_t group;
  uint32_t sample, y, x;  // the top left output pixel of the next patch
} Walk;

INLINE void copy_steps(const uint8_t *codes, uint32_t count, Decoder decoder, int16_t *steps) {
  const uint8_t *const end = codes + count;
  for (; codes + SHORTS < end; codes += CODES, steps += CODES) {
    const v128_t vector = wasm_v128_load(codes);
    wasm_v128_store(steps, low_steps(vector, decoder));
    wasm_v128_store(steps + SHORTS, high_steps(vector, decoder));
  }
  if (codes < end) wasm_v128_store(steps, low_steps(wasm_v128_load(codes), decoder));
}

INLINE void clear_steps(uint32_t count, int16_t *steps) {
  for (uint32_t at = 0; at < count; at += SHORTS) wasm_v128_store(steps + at, wasm_i16x8_splat(0));
}

// Copies a patch a tap at a time.
static NOINLINE void copy_taps(const Walk *walk, const uint8_t *image, uint32_t top, uint32_t left, int16_t *patch) {
  const Convolution *job = walk->job;
  const Decoder decoder = decoder_of(&job->input);
  const uint32_t inputs = job->filter.inputs;
  const uint32_t channels = job->filter.groups * inputs;
  for (uint32_t i = 0, y = top; i < walk->tiling->height; i++, y += job->y.dilation) {
    for (uint32_t j = 0, x = left; j < walk->tiling->width; j++, x += job->x.dilation, patch += inputs) {
      if (y < job->y.from && x < job->x.from) {
        copy_steps(image + (y * job->x.from + x) * channels, inputs, decoder, patch);
      } else {
        clear_steps(inputs, patch);
      }
    }
  }
}

// Copies the patches from `first` to `end`, which are along one row. Most lie inside the image, and then each of their
// rows is contiguous.
INLINE void copy_patches(const Walk *walk, Rows patches, uint32_t first, uint32_t end) {
  const Convolution *job = walk->job;
  const Decoder decoder = decoder_of(&job->input);
  const uint32_t channels = job->filter.groups * job->filter.inputs;
  const uint32_t line = job->x.from * channels;
  const uint8_t *image = job->source + walk->sample * job->y.from * line + walk->group * job->filter.inputs;
  const uint32_t height = walk->tiling->height;
  const uint32_t width = walk->tiling->width;
  const uint32_t top = first_input(job->y, walk->y);
  const bool has_whole_rows = job->filter.groups == 1 && job->x.dilation == 1 && all_inside(job->y, top, height);
  // Patches that start left of this column lie inside the image. One in the left padding wraps around, past it.
  const uint32_t lefts_inside = has_whole_rows && job->x.from >= width ? job->x.from - width + 1 : 0;
  const uint32_t stride = job->x.stride * walk->tiling->side;
  const uint32_t descent = job->y.dilation * line;
  const uint32_t length = width * channels;
  for (uint32_t i = first, left = first_input(job->x, walk->x); i < end; i++, left += stride) {
    int16_t *const patch = item_at(patches, i);
    if (left >= lefts_inside) {
      copy_taps(walk, image, top, left, patch);
      continue;
    }
    const uint8_t *codes = image + top * line + left * channels;
    for (int16_t *row = patch; row != patch + height * length; row += length, codes += descent) {
      copy_steps(codes, length, decoder, row);
    }
  }
}

// Where the codes of each pixel of the next `count` patches go, which are along one row.
INLINE void list_targets(const Walk *walk, uint32_t count, uint8_t **targets) {
  const Convolution *job = walk->job;
  const uint32_t side = walk->tiling->side;
  const uint32_t channels = job->filter.groups * job->filter.outputs;
  const uint32_t height = min_u32(job->y.to - walk->y, side);
  const uint32_t width = job->x.to - walk->x;
  const uint32_t line = job->x.to * channels;
  uint8_t *const corner = job->target + (walk->sample * job->y.to + walk->y) * line + walk->x * channels +
                          walk->group * job->filter.outputs;
  for (uint32_t y = 0; y < side; y++) {
    for (uint32_t x = 0; x < side; x++) {
      for (uint32_t i = 0, column = x; i < count; i++, column += side) {
        targets[(i * side + y) * side + x] =
            y < height && column < width ? corner + y * line + column * channels : NULL;
      }
    }
  }
}

// Copies the next `count` patches as int16 steps from the zero point. It writes whole vectors, so up to seven steps
// after each patch: they are overwritten by a later one, or meet only weights of zero. It also lists where the group's
// codes of each patch's pixels go, or NULL for a pixel past the edge.
static NOINLINE void im2col(Walk *walk, uint32_t count, Rows patches, uint8_t **targets) {
  const uint32_t side = walk->tiling->side;
  for (uint32_t done = 0; done < count;) {
    const uint32_t along = min_u32(count - done, divide_up(walk->job->x.to - walk->x, side));
    copy_patches(walk, patches, done, done + along);
    list_targets(walk, along, targets + done * square_of(side));
    done += along;
    walk->x += along * side;
    if (walk->x < walk->job->x.to) break;
    walk->x = 0;
    walk->y += side;
    if (walk->y < walk->job->y.to) continue;
    walk->y = 0;
    walk->sample++;
  }
}

// ---- The products

INLINE void gemm_rows(uint32_t rows, uint32_t pitch, const int16_t *inputs, const int16_t *weights, uint32_t products,
                      uint32_t depth, int32_t *target) {
  do {
    v128_t sums[ROWS][HALVES] = {0};
    multiply_tile(IN_WORDS, rows, pitch, inputs, weights, depth, sums);
    UNROLL for (uint32_t i = 0; i < rows * HALVES; i++)
        wasm_v128_store(target + i * FLOATS, sums[i / HALVES][i % HALVES]);
    inputs += depth;
    weights += depth * COLUMNS;
    target += ROWS * COLUMNS;
  } while (--products);
}

// sums[p][r][c] = Σ inputs[r][p][k] · weights[p][k / 2][c][k % 2], over k < depth, for p < products and r < rows.
// There are at most ROWS rows, `pitch` apart, and the depth is a multiple of DEPTH_STEP.
static NOINLINE void gemm(const int16_t *inputs, uint32_t rows, uint32_t pitch, const int16_t *weights,
                          uint32_t products, uint32_t depth, Sums *sums) {
  if (rows < ROWS) {
    for (uint32_t row = 0; row < rows; row++)
      gemm_rows(1, 0, inputs + row * pitch, weights, products, depth, sums[0][row]);
  } else if (pitch == BEST_PITCH) {
    gemm_rows(ROWS, BEST_PITCH, inputs, weights, products, depth, sums[0][0]);
  } else {
    gemm_rows(ROWS, pitch, inputs, weights, products, depth, sums[0][0]);
  }
}

// ---- The algorithm

enum { BLOCK_PIXELS = 128 };

static uint32_t tile_length(const Tiling *tiling) { return tiling->products * tiling->depth; }
static uint32_t tile_pixels(const Tiling *tiling) { return tiling->parts * square_of(tiling->side); }
static uint32_t panel_length(const Tiling *tiling) { return tile_length(tiling) * COLUMNS; }
static uint32_t panel_channels(const Tiling *tiling) { return tiling->parts * COLUMNS; }
static uint32_t panels_of(const Tiling *tiling, const Filter *filter) {
  return divide_up(filter->outputs, panel_channels(tiling));
}

// Scratch holds four patches on their way to the input map, and then the operands if they are too long for the buffer
// on the stack.
static uint32_t staging_length(const Tiling *tiling) {
  return tiling->map_inputs ? ROWS * tiling->patch_length + SHORTS : 0;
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

// The last tile may lack some patches. Stale operands stand in for them, and their results are never stored.
static void load_block(Run *run, uint32_t patches) {
  const Tiling *tiling = &run->tiling;
  if (!tiling->map_inputs) {
    im2col(&run->walk, patches, run->operands, run->targets);
    return;
  }
  for (uint32_t done = 0, tile = 0; done < patches; done += ROWS) {
    const uint32_t count = min_u32(patches - done, ROWS);
    im2col(&run->walk, count, run->staging, run->targets + done * square_of(tiling->side));
    for (uint32_t i = 0; i < count; i += tiling->parts) {
      tiling->map_inputs(tiling, item_at(run->staging, i), item_at(run->operands, tile++));
    }
  }
}

// Stores the eight channels from `channel` of each pixel. Two pixels make a vector of codes.
static NOINLINE void requantize(const Run *run, const int32_t *totals, uint32_t pixels, uint32_t channel) {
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
  _Alignas(v128_t) Sums tile_sums[MAX_PRODUCTS];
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
      gemm(item_at(run->operands, tile), rows, run->operands.pitch, weights, tiling->products, tiling->depth,
           tiling->map_outputs ? tile_sums : (Sums *)totals);
      if (tiling->map_outputs) tiling->map_outputs(tile_sums, rows, totals);
    }
    for (uint32_t at = 0; at < channels && first + at < outputs; at += COLUMNS) {
      requantize(run, run->totals + at, patches * square_of(tiling->side), first + at);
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
  _Alignas(64) int32_t totals[BLOCK_PIXELS * MAX_PARTS * COLUMNS];
  uint8_t *targets[BLOCK_PIXELS];
#ifdef __clang_analyzer__  // which cannot tell that im2col writes them
  memset(block_operands, 0, sizeof block_operands);
#endif
  Run run = {.tiling = tiling_for(&job->filter), .rescale = rescale, .totals = totals, .targets = targets};
  const Tiling *tiling = &run.tiling;
  const uint32_t pitch = operand_pitch(tiling);
  run.staging = (Rows){scratch, tiling->patch_length, 0};
  run.operands = (Rows){pitch == BEST_PITCH ? block_operands : run.staging.start + staging_length(tiling), pitch,
                        tile_length(tiling)};
  // What im2col never overwrites must still be small, or its sums would wrap in int16 and not cancel.
  if (tiling->map_inputs) memset(scratch, 0, sizeof(int16_t) * staging_length(tiling));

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

const Algorithm BY_MATRICES = {matrices_packed_bytes, matrices_scratch_bytes, matrices_pack, matrices_convolve};
