// DENSE: a linear layer on floats, by the int8 operators' 16-bit matrix kernel. That does twice as many multiply-adds
// an instruction as float32 does.
#include "gather.h"
#include "steps.h"

enum { BLOCK_ROWS = 64, BLOCK_SHORTS = 12288 };  // the rows that stay in the nearest cache while the weights pass

static const float LONGEST_ROW = 46000;
static const float LARGEST_VALUE = 32767;

// Eight values from `at`, times their multipliers. Those past the last are zeros.
INLINE void load_eight(const float *values, const float *multipliers, uint32_t at, uint32_t count, v128_t halves[2]) {
  UNROLL for (uint32_t half = 0; half < 2; half++, at += FLOATS) {
    halves[half] = wasm_v128_load(values + at);
    if (count) halves[half] = wasm_v128_and(halves[half], first_lanes((int32_t)(count - at)));
    halves[half] = wasm_f32x4_mul(halves[half], wasm_v128_load(multipliers + at));
  }
}

typedef struct {
  v128_t peaks, squares[2];
} Sizes;

INLINE void measure_eight(Sizes *sizes, const v128_t halves[2]) {
  // Sizes compare as their bits do, and those of NaN are the greatest.
  sizes->peaks = wasm_i32x4_max(sizes->peaks, wasm_i32x4_max(wasm_f32x4_abs(halves[0]), wasm_f32x4_abs(halves[1])));
  UNROLL for (uint32_t i = 0; i < 2; i++) sizes->squares[i] = multiply_add(halves[i], halves[i], sizes->squares[i]);
}

INLINE void round_values(bool clamps, const float *values, const float *multipliers, uint32_t count, v128_t factor,
                         const Dense *fixed, int16_t *target) {
  const v128_t least = clamps ? wasm_v128_load32_splat(&fixed->least) : factor;
  const v128_t greatest = clamps ? wasm_v128_load32_splat(&fixed->greatest) : factor;
  const bool in_bytes = clamps && is_in_bytes(fixed->is_int8);
  const v128_t lowest = wasm_i16x8_splat((int16_t)(in_bytes ? fixed->least : 0));
  for (uint32_t at = 0; at < count; at += SHORTS) {
    v128_t halves[2];
    load_eight(values, multipliers, at, at + SHORTS > count ? count : 0, halves);
    UNROLL for (uint32_t i = 0; i < 2; i++) {
      halves[i] = round_to_i32(clamps ? wasm_f32x4_pmin(greatest, wasm_f32x4_pmax(least, halves[i]))
                                      : wasm_f32x4_mul(halves[i], factor));
    }
    const v128_t eight = wasm_i16x8_narrow_i32x4(halves[0], halves[1]);
    if (in_bytes) {
      const v128_t raised = wasm_i16x8_sub(eight, lowest);
      wasm_v128_store64_lane(target + at / 2, wasm_i8x16_narrow_i16x8(raised, raised), 0);
    } else {
      wasm_v128_store(target + at, eight);
    }
  }
}

NOINLINE float round_row(const float *values, const float *multipliers, uint32_t count, const Dense *fixed,
                         int16_t *target) {
  Sizes sizes = {0};
  v128_t halves[2];
  uint32_t at = 0;
  for (; at + SHORTS <= count; at += SHORTS) {
    load_eight(values, multipliers, at, 0, halves);
    measure_eight(&sizes, halves);
  }
  if (at < count) {
    load_eight(values, multipliers, at, count, halves);
    measure_eight(&sizes, halves);
  }
  v128_t peaks = wasm_i32x4_max(sizes.peaks, swap_halves(sizes.peaks));
  peaks = wasm_i32x4_max(peaks, swap_neighbours(peaks));
  const float peak = wasm_f32x4_extract_lane(peaks, 0);
  if (fixed) {
    round_values(true, values, multipliers, count, peaks, fixed, target);
    return peak - peak + 1;
  }

  const float squares = wasm_f32x4_extract_lane(sum_lanes(wasm_f32x4_add(sizes.squares[0], sizes.squares[1])), 0);
  // Where the squares overflow or vanish, the peak limits the length.
  const float per_length = squares > 0x1p-80F && squares < 0x1p100F
                               ? __builtin_sqrtf(squares) * (1 / LONGEST_ROW)
                               : peak * (1 / LONGEST_ROW) * __builtin_sqrtf((float)(int32_t)count);
  const v128_t unit = wasm_f32x4_pmax(wasm_f32x4_pmax(wasm_f32x4_splat(per_length), wasm_f32x4_splat(0x1p-126F)),
                                      wasm_f32x4_splat(peak * (1 / LARGEST_VALUE)));
  round_values(false, values, multipliers, count, wasm_f32x4_div(wasm_f32x4_splat(1), unit), NULL, target);
  return wasm_f32x4_extract_lane(unit, 0) + (peak - peak);
}

typedef struct {
  const Dense *job;
  method way;
  DenseWeights weights;
  Rows operands;
  float units[BLOCK_ROWS];
  const float *addends[BLOCK_ROWS];
  float *targets[BLOCK_ROWS];
} Block;

static NOINLINE void multiply_panel(const Block *block, uint32_t count, uint32_t column) {
  _Alignas(v128_t) Sums sums[BLOCK_ROWS / ROWS];
  const DenseWeights weights = block->weights;
  multiply_layer(block->way, block->operands.start, count, weights.panels + column * weights.depth, weights.depth,
                 sums);
  const uint32_t left = block->job->outputs - column;
  const v128_t floor = wasm_f32x4_splat(block->job->relu ? 0 : -__builtin_inff());
  const v128_t units[2] = {wasm_v128_load(weights.units + column), wasm_v128_load(weights.units + column + FLOATS)};
  v128_t lacking[2] = {0};
  UNROLL for (uint32_t i = 0; i < 2 * HAS_BYTE_PRODUCTS; i++) {
    lacking[i] = wasm_i32x4_mul(wasm_v128_load(weights.totals + column + i * FLOATS),
                                wasm_i32x4_splat((int32_t)block->job->least));
  }
  const int32_t *from = (const int32_t *)sums;
  for (uint32_t row = 0; row < count; row++, from += COLUMNS) {
    const v128_t unit = wasm_v128_load32_splat(block->units + row);
    const float *addend = block->addends[row];
    v128_t results[2];
    UNROLL for (uint32_t i = 0; i < 2; i++) {
      const v128_t whole = wasm_i32x4_add(wasm_v128_load(from + i * FLOATS), lacking[i]);
      const v128_t product = wasm_f32x4_mul(wasm_f32x4_convert_i32x4(whole), units[i]);
      results[i] = wasm_f32x4_pmax(multiply_add(product, unit, wasm_v128_load(addend + column + i * FLOATS)), floor);
    }
    float *target = block->targets[row] + column;
    if (__builtin_expect(left >= COLUMNS, true)) {
      UNROLL for (uint32_t i = 0; i < 2; i++) wasm_v128_store(target + i * FLOATS, results[i]);
    } else {
      store_within(target, results[0], sizeof(float) * left);
      if (left > FLOATS) store_within(target + FLOATS, results[1], sizeof(float) * (left - FLOATS));
    }
  }
}

NOINLINE void dense(const Dense *job, uint32_t samples) {
  _Alignas(64) int16_t operands[ROWS * BEST_PITCH];
  Block block;
  block.job = job;
  block.weights = dense_weights_at(job->packed, job->inputs, job->outputs, job->is_int8);
  block.way = job->is_int8 ? quickest_method() : IN_WORDS;
  block.operands = (Rows){operands, BEST_PITCH, block.weights.depth};
  const uint32_t step = min_u32(ROWS * divide_up(BLOCK_SHORTS / ROWS, block.weights.depth), BLOCK_ROWS);

  uint32_t sample = 0;
  uint32_t row = 0;
  for (uint32_t left = samples * job->rows, count = 0; left > 0; left -= count) {
    count = min_u32(left, step);
    for (uint32_t i = 0; i < count; i++) {
      block.units[i] = round_row(row_at(job->source, sample, row), block.weights.multipliers, job->inputs,
                                 job->is_int8 ? job : NULL, item_at(block.operands, i));
      block.addends[i] = row_at(job->addend, sample, row);
      block.targets[i] = row_at(job->target, sample, row);
      row = row + 1 < job->rows ? row + 1 : 0;
      sample += row == 0;
    }
    for (uint32_t column = 0; column < job->outputs; column += COLUMNS) multiply_panel(&block, count, column);
  }
}
