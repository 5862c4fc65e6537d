// DENSE: a linear layer on floats, by the int8 operators' 16-bit matrix kernel. That does twice as many multiply-adds
// an instruction as float32 does.
#include "formulas.h"
#include "steps.h"

enum { BLOCK_ROWS = 64, BLOCK_SHORTS = 12288 };  // the rows that stay in the nearest cache while the weights pass

// The weights that stay in that cache beside them. Taking several panels at once makes short rows write whole lines.
enum { CACHED_WEIGHTS = 4096 };

#define LONGEST_ROW 46000.0F
#define LARGEST_VALUE 32767.0F

// Eight values from `at`, times their multipliers. Those from `count` on are zeros, unless `count` is 0.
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

// The scale of each of four rows of `count` values: what 1 stands for once the row is rounded.
INLINE v128_t units_of(v128_t peaks, v128_t squares, v128_t count) {
  // If the sum of squares overflowed or underflowed, peak · √count stands in for the length, which it cannot exceed.
  const v128_t is_sound = wasm_v128_and(wasm_f32x4_gt(squares, ALL(0x1p-80F)), wasm_f32x4_lt(squares, ALL(0x1p100F)));
  const v128_t root = wasm_f32x4_sqrt(wasm_v128_bitselect(squares, count, is_sound));
  const v128_t per_length =
      wasm_f32x4_mul(wasm_f32x4_mul(wasm_v128_bitselect(ALL(1), peaks, is_sound), ALL(1 / LONGEST_ROW)), root);
  return wasm_f32x4_pmax(wasm_f32x4_pmax(per_length, ALL(0x1p-126F)), wasm_f32x4_mul(peaks, ALL(1 / LARGEST_VALUE)));
}

INLINE v128_t within_range(const Dense *layer, v128_t values) {
  return wasm_f32x4_pmin(wasm_v128_load32_splat(&layer->greatest),
                         wasm_f32x4_pmax(wasm_v128_load32_splat(&layer->least), values));
}

INLINE void round_eight(const Dense *fixed, v128_t halves[2], v128_t factor, v128_t shifter, int16_t *target,
                        uint32_t at) {
  UNROLL for (uint32_t i = 0; i < 2; i++) {
    halves[i] = round_by(shifter, fixed ? within_range(fixed, halves[i]) : wasm_f32x4_mul(halves[i], factor));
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
    // peak − peak is 0, unless the row is not finite. Then it is NaN, and so are all of the row's results.
    wasm_v128_store(units + row, wasm_f32x4_add(unit, wasm_f32x4_sub(peak, peak)));
  }
  if (own.fixed) {
    const Dense range = *own.fixed;
    round_each(job, &range, factors, target);
  } else {
    round_each(job, NULL, factors, target);
  }
}

// Where one row's results go.
typedef struct {
  const float *addend;
  float *target;
} Line;

// Some rows, ROWS or one, and some panels of the weights.
typedef struct {
  const int16_t *inputs;
  const volatile Line *lines;  // volatile, so that these wait in memory and leave the registers to the products
  const float *row_units;
  uint32_t first, end;  // columns
  DenseWeights weights;
  float floor, least;
} Strip;

// The sums are scaled while they are still in registers.
INLINE void multiply_strip(method way, uint32_t rows, const Strip *strip) {
  const Strip own = *strip;
  const int16_t *panel = own.weights.panels + own.first * own.weights.depth;
  for (uint32_t column = own.first; column < own.end; column += COLUMNS, panel += COLUMNS * own.weights.depth) {
    v128_t sums[ROWS][HALVES] = {0};
    multiply_tile(way, rows, BEST_PITCH, own.inputs, panel, own.weights.depth, sums);

    const v128_t floor = wasm_v128_load32_splat(&strip->floor);
    v128_t units[HALVES];
    UNROLL for (uint32_t half = 0; half < HALVES; half++) {
      units[half] = wasm_v128_load(own.weights.units + column + half * FLOATS);
      if (way == IN_WORDS) continue;
      // Inputs in bytes were shifted by −least. Adding least · Σ weights undoes that.
      const v128_t correction = wasm_i32x4_mul(wasm_v128_load(own.weights.totals + column + half * FLOATS),
                                               wasm_i32x4_splat((int32_t)own.least));
      UNROLL for (uint32_t row = 0; row < rows; row++) sums[row][half] = wasm_i32x4_add(sums[row][half], correction);
    }
    UNROLL for (uint32_t row = 0; row < rows; row++) {
      const v128_t unit = wasm_v128_load32_splat(own.row_units + row);
      const float *const addend = own.lines[row].addend + column;
      v128_t results[HALVES];
      UNROLL for (uint32_t half = 0; half < HALVES; half++) {
        const v128_t product = wasm_f32x4_mul(wasm_f32x4_convert_i32x4(sums[row][half]), units[half]);
        results[half] = wasm_f32x4_pmax(multiply_add(product, unit, wasm_v128_load(addend + half * FLOATS)), floor);
      }
      float *const target = own.lines[row].target + column;
      UNROLL for (uint32_t half = 0; half < HALVES; half++) wasm_v128_store(target + half * FLOATS, results[half]);
    }
  }
}

#define DEFINE_MULTIPLIERS(way)                                                             \
  static NOINLINE void one_row_##way(const Strip *strip) { multiply_strip(way, 1, strip); } \
  static NOINLINE void four_rows_##way(const Strip *strip) { multiply_strip(way, ROWS, strip); }
DEFINE_MULTIPLIERS(IN_WORDS)
DEFINE_MULTIPLIERS(IN_BYTE_PAIRS)
DEFINE_MULTIPLIERS(IN_BYTE_FOURS)

INLINE void multiply_by(method way, uint32_t rows, const Strip *strip) {
  if (!HAS_BYTE_PRODUCTS || way == IN_WORDS) {
    (rows == 1 ? one_row_IN_WORDS : four_rows_IN_WORDS)(strip);
  } else if (way == IN_BYTE_PAIRS) {
    (rows == 1 ? one_row_IN_BYTE_PAIRS : four_rows_IN_BYTE_PAIRS)(strip);
  } else {
    (rows == 1 ? one_row_IN_BYTE_FOURS : four_rows_IN_BYTE_FOURS)(strip);
  }
}

typedef struct {
  method way;
  Rows operands;
  uint32_t count;
  float units[BLOCK_ROWS];
  Line lines[BLOCK_ROWS];
} Block;

INLINE void multiply_block(const Block *block, const Line *lines, Strip *strip) {
  for (uint32_t row = 0, rows = 0; row < block->count; row += rows) {
    rows = row + ROWS <= block->count ? ROWS : 1;
    strip->inputs = item_at(block->operands, row);
    strip->lines = lines + row;
    strip->row_units = block->units + row;
    multiply_by(block->way, rows, strip);
  }
}

// A last panel that is not full goes through a buffer.
static NOINLINE void multiply_last_panel(const Block *block, const Strip *strip, uint32_t outputs) {
  float results[BLOCK_ROWS][COLUMNS];
  Line lines[BLOCK_ROWS];
  const uint32_t first = outputs - outputs % COLUMNS;
  Strip last = *strip;
  last.weights.panels += first * last.weights.depth;
  last.weights.units += first;
  last.weights.totals += first;
  last.first = 0;
  last.end = COLUMNS;
  for (uint32_t row = 0; row < block->count; row++) lines[row] = (Line){block->lines[row].addend + first, results[row]};
  multiply_block(block, lines, &last);
  for (uint32_t row = 0; row < block->count; row++) {
    copy_words((const uint32_t *)results[row], (uint32_t *)block->lines[row].target + first, outputs - first);
  }
}

NOINLINE void dense(const Dense *job, uint32_t samples) {
  _Alignas(64) int16_t operands[ROWS * BEST_PITCH];
  const float *sources[BLOCK_ROWS];
  const Dense own = *job;
  const DenseWeights weights = dense_weights_at(own.packed, own.inputs, own.outputs, own.is_int8);
  Strip strip = {.weights = weights, .floor = own.relu ? 0 : -__builtin_inff(), .least = own.least};
  Block block;
  block.way = own.is_int8 ? quickest_method() : IN_WORDS;
  block.operands = (Rows){operands, BEST_PITCH, weights.depth};
  const uint32_t step = min_u32(ROWS * divide_up(BLOCK_SHORTS / ROWS, weights.depth), BLOCK_ROWS);
  const uint32_t span = COLUMNS * divide_up(CACHED_WEIGHTS / COLUMNS, weights.depth);
  const uint32_t whole = own.outputs - own.outputs % COLUMNS;

  uint32_t sample = 0;
  uint32_t row = 0;
  for (uint32_t left = samples * own.rows, count = 0; left > 0; left -= count) {
    block.count = count = min_u32(left, step);
    for (uint32_t i = 0; i < count; i++) {
      sources[i] = row_at(own.source, sample, row);
      block.lines[i] = (Line){row_at(own.addend, sample, row), row_at(own.target, sample, row)};
      row = row + 1 < own.rows ? row + 1 : 0;
      sample += row == 0;
    }
    const Rounding rounding = {sources, count, own.inputs, weights.multipliers, own.is_int8 ? job : NULL};
    round_rows(&rounding, block.operands, block.units);
    for (strip.first = 0; strip.first < whole; strip.first += span) {
      strip.end = min_u32(strip.first + span, whole);
      multiply_block(&block, block.lines, &strip);
    }
    if (whole < own.outputs) multiply_last_panel(&block, &strip, own.outputs);
  }
}
