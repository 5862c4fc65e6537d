// DENSE: a linear layer on floats, by the int8 operators' 16-bit matrix kernel. That does twice as many multiply-adds
// an instruction as float32 does.
#include "formulas.h"
#include "steps.h"

enum { BLOCK_ROWS = 64, BLOCK_SHORTS = 12288 };  // the rows that stay in the nearest cache while the weights pass

enum { CACHED_WEIGHTS = 4096 };  // those that stay there beside them, so that short rows write whole lines

#define LONGEST_ROW 46000.0F
#define LARGEST_VALUE 32767.0F

// Eight values from `at`, times their multipliers. Those past the last are zeros.
INLINE void load_eight(const float *values, const float *multipliers, uint32_t at, uint32_t count, v128_t halves[2]) {
  UNROLL for (uint32_t half = 0; half < 2; half++, at += FLOATS) {
    halves[half] = wasm_v128_load(values + at);
    if (count) halves[half] = wasm_v128_and(halves[half], first_lanes((int32_t)(count - at)));
    halves[half] = wasm_f32x4_mul(halves[half], wasm_v128_load(multipliers + at));
  }
}

// Adds to each lane's greatest size, and to its sum of squares.
INLINE void measure_eight(const v128_t halves[2], v128_t *peaks, v128_t *squares) {
  // Sizes compare as their bits do, and those of NaN are the greatest.
  *peaks = wasm_i32x4_max(*peaks, wasm_i32x4_max(wasm_f32x4_abs(halves[0]), wasm_f32x4_abs(halves[1])));
  *squares = wasm_f32x4_add(*squares, multiply_add(halves[0], halves[0], wasm_f32x4_mul(halves[1], halves[1])));
}

INLINE void measure_row(const float *values, const float *multipliers, uint32_t count, v128_t *peaks, v128_t *squares) {
  v128_t halves[2];
  v128_t own[2] = {0};
  uint32_t at = 0;
  for (; at + SHORTS <= count; at += SHORTS) {
    load_eight(values, multipliers, at, 0, halves);
    measure_eight(halves, &own[0], &own[1]);
  }
  if (at < count) {
    load_eight(values, multipliers, at, count, halves);
    measure_eight(halves, &own[0], &own[1]);
  }
  *peaks = own[0];
  *squares = own[1];
}

// What one step stands for in each of four rows of `count` values.
INLINE v128_t units_of(v128_t peaks, v128_t squares, v128_t count) {
  // Where the squares overflow or vanish, the peak limits the length.
  const v128_t is_sound = wasm_v128_and(wasm_f32x4_gt(squares, ALL(0x1p-80F)), wasm_f32x4_lt(squares, ALL(0x1p100F)));
  const v128_t root = wasm_f32x4_sqrt(wasm_v128_bitselect(squares, count, is_sound));
  const v128_t per_length =
      wasm_f32x4_mul(wasm_f32x4_mul(wasm_v128_bitselect(ALL(1), peaks, is_sound), ALL(1 / LONGEST_ROW)), root);
  return wasm_f32x4_pmax(wasm_f32x4_pmax(per_length, ALL(0x1p-126F)), wasm_f32x4_mul(peaks, ALL(1 / LARGEST_VALUE)));
}

INLINE void round_eight(const Dense *fixed, v128_t halves[2], v128_t factor, v128_t shifter, int16_t *target,
                        uint32_t at) {
  UNROLL for (uint32_t i = 0; i < 2; i++) {
    halves[i] =
        round_by(shifter, fixed ? wasm_f32x4_pmin(wasm_v128_load32_splat(&fixed->greatest),
                                                  wasm_f32x4_pmax(wasm_v128_load32_splat(&fixed->least), halves[i]))
                                : wasm_f32x4_mul(halves[i], factor));
  }
  const v128_t eight = wasm_i16x8_narrow_i32x4(halves[0], halves[1]);
  if (fixed && is_in_bytes(fixed->is_int8)) {
    const v128_t raised = wasm_i16x8_sub(eight, wasm_i16x8_splat((int16_t)fixed->least));
    wasm_v128_store64_lane(target + at / 2, wasm_i8x16_narrow_i16x8(raised, raised), 0);
  } else {
    wasm_v128_store(target + at, eight);
  }
}

INLINE void round_each(const Rounding *job, const Dense *fixed, const float *factors, Rows target) {
  const Rounding own = *job;
  const v128_t shifter = opaque_splat(SHIFTER_BITS);
  for (uint32_t row = 0; row < own.count; row++) {
    const float *const values = own.rows[row];
    const v128_t factor = wasm_v128_load32_splat(factors + row);
    int16_t *const to = item_at(target, row);
    v128_t halves[2];
    uint32_t at = 0;
    for (; at + SHORTS <= own.length; at += SHORTS) {
      load_eight(values, own.multipliers, at, 0, halves);
      round_eight(fixed, halves, factor, shifter, to, at);
    }
    if (at < own.length) {
      load_eight(values, own.multipliers, at, own.length, halves);
      round_eight(fixed, halves, factor, shifter, to, at);
    }
  }
}

// Each pass takes all the rows, so that none waits for its own square root and division.
NOINLINE void round_rows(const Rounding *job, Rows target, float *units) {
  const Rounding own = *job;
  v128_t peaks[BLOCK_ROWS + FLOATS];
  v128_t squares[BLOCK_ROWS + FLOATS];
  float factors[BLOCK_ROWS];
  for (uint32_t row = 0; row < own.count; row++)
    measure_row(own.rows[row], own.multipliers, own.length, peaks + row, squares + row);
  UNROLL for (uint32_t i = 0; i < FLOATS - 1; i++) peaks[own.count + i] = squares[own.count + i] = ALL(1);

  for (uint32_t row = 0; row < own.count; row += FLOATS) {
    const v128_t peak = fold_each(wasm_i32x4_max, peaks + row);
    const v128_t unit = own.fixed ? ALL(1)
                                  : units_of(peak, fold_each(wasm_f32x4_add, squares + row),
                                             wasm_f32x4_splat((float)(int32_t)own.length));
    wasm_v128_store(factors + row, wasm_f32x4_div(ALL(1), unit));
    wasm_v128_store(units + row, wasm_f32x4_add(unit, wasm_f32x4_sub(peak, peak)));
  }
  if (own.fixed) {
    const Dense range = *own.fixed;
    round_each(job, &range, factors, target);
  } else {
    round_each(job, NULL, factors, target);
  }
}

typedef struct {
  const Dense *job;
  DenseWeights weights;
  const int16_t *operands;
  uint32_t count;
  float floor;
  float units[BLOCK_ROWS];
  const float *addends[BLOCK_ROWS];
  float *targets[BLOCK_ROWS];
} Block;

// Multiplies some rows from `first` by a panel of the weights, and scales the sums while they are still in registers.
INLINE void multiply_rows(method way, uint32_t rows, const Block *block, uint32_t first, uint32_t column) {
  const uint32_t depth = block->weights.depth;
  v128_t sums[ROWS][HALVES] = {0};
  const int16_t *const inputs = item_at((Rows){(int16_t *)block->operands, BEST_PITCH, depth}, first);
  multiply_tile(way, rows, BEST_PITCH, inputs, block->weights.panels + column * depth, depth, sums);

  const v128_t floor = wasm_v128_load32_splat(&block->floor);
  const uint32_t room = sizeof(float) * (block->job->outputs - column);
  UNROLL for (uint32_t half = 0; half < HALVES; half++) {
    const uint32_t at = column + half * FLOATS;
    if (room <= half * sizeof(v128_t)) return;
    const v128_t units = wasm_v128_load(block->weights.units + at);
    // Inputs in bytes were raised, and this takes that off again.
    const v128_t lacking = way == IN_WORDS ? wasm_i32x4_splat(0)
                                           : wasm_i32x4_mul(wasm_v128_load(block->weights.totals + at),
                                                            wasm_i32x4_splat((int32_t)block->job->least));
    v128_t results[ROWS];
    UNROLL for (uint32_t row = 0; row < rows; row++) {
      const v128_t product = wasm_f32x4_mul(wasm_f32x4_convert_i32x4(wasm_i32x4_add(sums[row][half], lacking)), units);
      const v128_t addend = wasm_v128_load(block->addends[first + row] + at);
      results[row] =
          wasm_f32x4_pmax(multiply_add(product, wasm_v128_load32_splat(block->units + first + row), addend), floor);
    }
    if (__builtin_expect(room >= (half + 1) * sizeof(v128_t), true)) {
      UNROLL for (uint32_t row = 0; row < rows; row++) wasm_v128_store(block->targets[first + row] + at, results[row]);
    } else {
      UNROLL for (uint32_t row = 0; row < rows; row++)
          store_floats(block->targets[first + row] + at, results[row], room - half * sizeof(v128_t));
    }
  }
}

INLINE void multiply_block(method way, const Block *block) {
  const uint32_t whole = block->count / ROWS * ROWS;
  const uint32_t span = COLUMNS * divide_up(CACHED_WEIGHTS / COLUMNS, block->weights.depth);
  for (uint32_t first = 0; first < block->job->outputs; first += span) {
    const uint32_t end = min_u32(first + span, block->job->outputs);
    for (uint32_t row = 0; row < whole; row += ROWS) {
      for (uint32_t column = first; column < end; column += COLUMNS) multiply_rows(way, ROWS, block, row, column);
    }
    for (uint32_t row = whole; row < block->count; row++) {
      for (uint32_t column = first; column < end; column += COLUMNS) multiply_rows(way, 1, block, row, column);
    }
  }
}

static NOINLINE void multiply_words(const Block *block) { multiply_block(IN_WORDS, block); }
static NOINLINE void multiply_byte_pairs(const Block *block) { multiply_block(IN_BYTE_PAIRS, block); }
static NOINLINE void multiply_byte_fours(const Block *block) { multiply_block(IN_BYTE_FOURS, block); }

NOINLINE void dense(const Dense *job, uint32_t samples) {
  _Alignas(64) int16_t operands[ROWS * BEST_PITCH];
  const float *sources[BLOCK_ROWS];
  Block block;
  block.job = job;
  block.weights = dense_weights_at(job->packed, job->inputs, job->outputs, job->is_int8);
  block.operands = operands;
  block.floor = job->relu ? 0 : -__builtin_inff();
  const method way = job->is_int8 ? quickest_method() : IN_WORDS;
  const uint32_t step = min_u32(ROWS * divide_up(BLOCK_SHORTS / ROWS, block.weights.depth), BLOCK_ROWS);

  const Dense own = *job;
  uint32_t sample = 0;
  uint32_t row = 0;
  for (uint32_t left = samples * own.rows; left > 0; left -= block.count) {
    block.count = min_u32(left, step);
    for (uint32_t i = 0; i < block.count; i++) {
      sources[i] = row_at(own.source, sample, row);
      block.addends[i] = row_at(own.addend, sample, row);
      block.targets[i] = row_at(own.target, sample, row);
      row = row + 1 < own.rows ? row + 1 : 0;
      sample += row == 0;
    }
    const Rounding rounding = {sources, block.count, own.inputs, block.weights.multipliers, own.is_int8 ? job : NULL};
    round_rows(&rounding, (Rows){operands, BEST_PITCH, block.weights.depth}, block.units);
    if (!HAS_BYTE_PRODUCTS || way == IN_WORDS) {
      multiply_words(&block);
    } else if (way == IN_BYTE_FOURS) {
      multiply_byte_fours(&block);
    } else {
      multiply_byte_pairs(&block);
    }
  }
}
