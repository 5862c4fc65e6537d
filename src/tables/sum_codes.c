// Sums of quantized rows, in integers.
//
//   Σ scale[i] · code[i] + Σ bias[i]  ≈  unit · Σ multiplier[i] · code[i] + Σ bias[i]
//
// where the multipliers are the bag's scales in 15-bit fixed point. With two rows interleaved, one dot instruction then
// does eight multiply-adds, and no code is converted to a float until the bag is done.
#include "run.h"

static const float LARGEST_MULTIPLIER = 32767;
// The share of Σ |scale| that rounding to multipliers may lose. Of the promised 1e-4, the rest is for float rounding.
static const float ROUNDING_ALLOWANCE = 0.9e-4F;
// Between these, nothing here overflows or underflows.
static const float MIN_SCALE = 0x1p-80F;
static const float GREATEST_SCALE = 0x1p100F;

// A bag's bits in `troubles`, shifted left by its lane.
enum {
  LOSSY = 1,         // rounding to multipliers may have lost too much
  EXTREME = 1 << 4,  // its numbers may overflow or underflow float32
  ALL_LANES = 15,
};

// How a run's bags are to be summed.
typedef struct {
  // For each bag, still spread over four lanes: the greatest |scale|, Σ |scale| but for those of 1, and Σ bias.
  v128_t peaks[MAX_RUN_BAGS];
  v128_t sizes[MAX_RUN_BAGS];
  v128_t biases[MAX_RUN_BAGS];
  // For each bag: multiplier = round(scale · per_unit), and result = unit · Σ multiplier · code + bias.
  float per_units[MAX_RUN_BAGS];
  float units[MAX_RUN_BAGS];
  float bias_sums[MAX_RUN_BAGS];
  uint8_t troubles[MAX_RUN_BAGS / 4];  // a byte for each four bags
  // The scales of the rows, times their weights. Each bag's are followed by zeros up to a multiple of 8.
  float scales[MAX_RUN_IDS + 8 * MAX_RUN_BAGS];
} sum_plan;

INLINE float *scales_of(const run *bags, sum_plan *plan, uint32_t bag) {
  return plan->scales + bags->bounds[bag] + 8 * bag;
}

// What turns one bag's integer sums into its result.
typedef struct {
  v128_t unit;
  v128_t bias;
  v128_t flipped;  // what each word's top code lacks, since its flipped bit made it too small by half its range
} finish;

INLINE void measure_bags_as(uint32_t bits, const run *bags, sum_plan *plan) {
  const uint32_t at = code_bytes(bags->table->bits, bags->table->dim);
  const float *weights = bags->weights;
  const v128_t magnitude = opaque_splat(INT32_MAX);
  const v128_t one = opaque_splat(0x3f800000);
  for (uint32_t bag = 0; bag < bags->bags; bag++) {
    float *to = scales_of(bags, plan, bag);
    v128_t peak = wasm_f32x4_splat(0);
    v128_t size = peak;
    v128_t bias = peak;
    const uint32_t end = bags->bounds[bag + 1];
    for (uint32_t i = bags->bounds[bag];; i += 4, to += 4) {
      affine four = load_affines(bits, bags->rows + i, at);
      // A constant row, such as one of zeros, is packed with a scale of 1 and no codes to use it. It must not raise the
      // allowance, or it would drown the small rows beside it.
      const v128_t counted = wasm_v128_andnot(magnitude, wasm_i32x4_eq(four.scale, one));
      if (weights) {
        four.scale = wasm_f32x4_mul(four.scale, wasm_v128_load(weights + i));
        four.bias = wasm_f32x4_mul(four.bias, wasm_v128_load(weights + i));
      }
      if (i + 4 >= end) {
        four.scale = wasm_v128_and(four.scale, prefix_mask(4 * (end - i), 0));
        four.bias = wasm_v128_and(four.bias, prefix_mask(4 * (end - i), 0));
      }
      wasm_v128_store(to, four.scale);
      // Floats that are not negative compare as their bits do, which is quicker.
      peak = wasm_i32x4_max(peak, wasm_v128_and(four.scale, magnitude));
      size = wasm_f32x4_add(size, wasm_v128_and(four.scale, counted));
      bias = wasm_f32x4_add(bias, four.bias);
      if (i + 4 >= end) break;
    }
    wasm_v128_store(to + 4, wasm_f32x4_splat(0));
    plan->peaks[bag] = peak;
    plan->sizes[bag] = size;
    plan->biases[bag] = bias;
  }
}

// Chooses the units of the four bags from `first`, a lane for each, and returns their troubles.
INLINE uint8_t plan_four_bags(const run *bags, sum_plan *plan, uint32_t first) {
  const v128_t size = fold_each(wasm_f32x4_add, plan->sizes + first);
  const v128_t bias = fold_each(wasm_f32x4_add, plan->biases + first);
  const v128_t peak = fold_each(wasm_i32x4_max, plan->peaks + first);
  const v128_t count = wasm_f32x4_convert_i32x4(
      wasm_i32x4_sub(wasm_v128_load(bags->bounds + first + 1), wasm_v128_load(bags->bounds + first)));
  v128_t unit = wasm_f32x4_mul(peak, wasm_f32x4_splat(1 / LARGEST_MULTIPLIER));

  // Each multiplier is off by half a unit at most.
  const v128_t lossy =
      wasm_f32x4_gt(wasm_f32x4_mul(unit, count), wasm_f32x4_mul(size, wasm_f32x4_splat(2 * ROUNDING_ALLOWANCE)));
  const v128_t tiny =
      wasm_v128_and(wasm_f32x4_gt(peak, wasm_f32x4_splat(0)), wasm_f32x4_lt(peak, wasm_f32x4_splat(MIN_SCALE)));
  const v128_t moderate = wasm_f32x4_le(wasm_f32x4_add(peak, wasm_f32x4_abs(bias)), wasm_f32x4_splat(GREATEST_SCALE));

  // The floor only keeps scales that are all zero from dividing by it.
  wasm_v128_store(plan->per_units + first, wasm_f32x4_div(wasm_f32x4_splat(LARGEST_MULTIPLIER),
                                                          wasm_f32x4_pmax(peak, wasm_f32x4_splat(0x1p-110F))));
  const v128_t one = wasm_f32x4_splat(1);
  const v128_t divisor = bags->mode == EMBAG_MEAN ? wasm_f32x4_pmax(count, one) : one;
  wasm_v128_store(plan->units + first, wasm_f32x4_div(unit, divisor));
  wasm_v128_store(plan->bias_sums + first, wasm_f32x4_div(bias, divisor));
  const uint32_t extreme = wasm_i32x4_bitmask(wasm_v128_andnot(moderate, tiny)) ^ ALL_LANES;
  return (uint8_t)(wasm_i32x4_bitmask(lossy) * LOSSY | extreme * EXTREME);
}

static NOINLINE void plan_bags(const run *restrict bags, sum_plan *restrict plan) {
  if (bags->table->bits == 8) {
    measure_bags_as(8, bags, plan);
  } else {
    measure_bags_as(4, bags, plan);
  }
  // The lanes after the last bag are worked on too, and whatever the stack held could be subnormal, which is slow.
  for (uint32_t bag = bags->bags; bag % 4; bag++) {
    plan->peaks[bag] = plan->sizes[bag] = plan->biases[bag] = wasm_f32x4_splat(0);
  }
  for (uint32_t bag = 0; bag < bags->bags; bag += 4) plan->troubles[bag / 4] = plan_four_bags(bags, plan, bag);
}

// Fills `multipliers`, and returns their sum in every lane.
INLINE v128_t round_scales(const float *from, uint32_t count, v128_t per_unit, int16_t *multipliers) {
  v128_t sum = wasm_i32x4_splat(0);
  int16_t *to = multipliers;
  const float *end = from + count;
  do {
    const v128_t front = round_to_i32(wasm_f32x4_mul(wasm_v128_load(from), per_unit));
    const v128_t back = round_to_i32(wasm_f32x4_mul(wasm_v128_load(from + 4), per_unit));
    wasm_v128_store(to, wasm_i16x8_narrow_i32x4(front, back));
    sum = wasm_i32x4_add(sum, wasm_i32x4_add(front, back));
    to += 8;
    from += 8;
  } while (from < end);
  sum = wasm_i32x4_add(sum, swap_halves(sum));
  return wasm_i32x4_add(sum, swap_neighbours(sum));
}

// A quad is four 16-bit words of a row. Two rows' quads fill one interleaved vector.
//
// Codes are never masked out. Each word is shifted right by 0, 1, 2… codes, and each shift has its own sum.
// Afterwards, code j's sum is sums[j] − 2^bits · sums[j + 1], which holds even if those sums wrapped.
INLINE void store_quad(uint32_t bits, const v128_t *sums, finish bag, float *out) {
  const uint32_t shifts = codes_per_word(bits);
  v128_t columns[8];
  UNROLL for (uint32_t j = 0; j < shifts; j++) {
    const v128_t total = j + 1 < shifts ? wasm_i32x4_sub(sums[j], wasm_i32x4_shl(sums[j + 1], bits))
                                        : wasm_i32x4_add(sums[j], bag.flipped);
    columns[j] = multiply_add(wasm_f32x4_convert_i32x4(total), bag.unit, bag.bias);
  }
  // Vector j holds code j of each word. Perfect shuffles put the columns in order.
  UNROLL for (uint32_t round = 1; round < shifts; round *= 2) {
    v128_t mixed[8];
    UNROLL for (uint32_t j = 0; j < shifts / 2; j++) {
      mixed[2 * j] = interleave_low(columns[j], columns[j + shifts / 2]);
      mixed[2 * j + 1] = interleave_high(columns[j], columns[j + shifts / 2]);
    }
    UNROLL for (uint32_t j = 0; j < shifts; j++) columns[j] = mixed[j];
  }
  UNROLL for (uint32_t j = 0; j < shifts; j++) wasm_v128_store(out + 4 * j, columns[j]);
}

// Sums `width` columns, a TILE or a GROUP, from `column`. An odd or empty bag borrows the next rows, times zero.
INLINE void sum_tile(uint32_t bits, uint32_t width, const row_pointer *rows, const row_pointer *end,
                     const int16_t *multipliers, finish bag, uint32_t column, float *out) {
  const uint32_t shifts = codes_per_word(bits);
  const uint32_t quads = width / (4 * shifts);
  const uint32_t offset = group_offset(bits, column);
  v128_t sums[8] = {0};
  const int16_t *pair = multipliers;
  do {
    const v128_t multiplier = wasm_v128_load32_splat(pair);
    const uint8_t *from_a = rows[0] + offset;
    const uint8_t *from_b = rows[1] + offset;
    UNROLL for (uint32_t quad = 0; quad < quads; quad++) {
      const v128_t a = quads == 1 ? wasm_v128_load64_zero(from_a) : wasm_v128_load(from_a + quad / 2 * 16);
      const v128_t b = quads == 1 ? wasm_v128_load64_zero(from_b) : wasm_v128_load(from_b + quad / 2 * 16);
      const v128_t words = quad % 2 ? interleave_high_words(a, b) : interleave_low_words(a, b);
      UNROLL for (uint32_t j = 0; j < shifts; j++) {
        v128_t *sum = &sums[quad * shifts + j];
        *sum = wasm_i32x4_add(*sum, wasm_i32x4_dot_i16x8(wasm_i16x8_shr(words, j * bits), multiplier));
      }
    }
    touch(rows[LOOKAHEAD] + offset);
    touch(rows[LOOKAHEAD + 1] + offset);
    rows += 2;
    pair += 2;
  } while (rows < end);
  UNROLL for (uint32_t quad = 0; quad < quads; quad++) {
    store_quad(bits, sums + quad * shifts, bag, out + 4 * quad * shifts);
  }
}

INLINE void sum_bags_as(uint32_t bits, const run *bags, sum_plan *plan, uint32_t first, uint32_t last, float *out) {
  const uint32_t dim = bags->table->dim;
  float partial[TILE];
  _Alignas(16) int16_t multipliers[MAX_SHORT_BAG];
  // At 2 bits one quad is already a whole tile.
  const uint32_t narrowest = bits == 2 ? 0 : GROUP;
  for (uint32_t i = first; i <= last; i++, out += bags->out_stride) {
    const uint32_t start = bags->bounds[i];
    const row_pointer *rows = bags->rows + start;
    const uint32_t count = bags->bounds[i + 1] - start;
    if (count == 1 && !bags->weights) {
      decode_rows(bags->table, rows, 1, out, 0);
      continue;
    }
    const v128_t total =
        round_scales(scales_of(bags, plan, i), count, wasm_v128_load32_splat(plan->per_units + i), multipliers);
    const finish bag = {wasm_v128_load32_splat(plan->units + i), wasm_v128_load32_splat(plan->bias_sums + i),
                        wasm_i32x4_shl(total, bits - 1)};
    uint32_t column = 0;
    for (; column + narrowest < dim; column += TILE) {
      sum_tile(bits, TILE, rows, rows + count, multipliers, bag, column,
               tile_target(partial, out + column, dim - column, TILE));
      finish_tile(partial, out + column, dim - column, TILE);
    }
    if (narrowest && column < dim) {
      sum_tile(bits, GROUP, rows, rows + count, multipliers, bag, column,
               tile_target(partial, out + column, dim - column, GROUP));
      finish_tile(partial, out + column, dim - column, GROUP);
    }
  }
}

static NOINLINE void sum_bags(const run *restrict bags, sum_plan *restrict plan, uint32_t first, uint32_t last,
                              float *restrict out) {
  BY_CODE_BITS(bags->table->bits, sum_bags_as, bags, plan, first, last, out);
}

// A row that dwarfs the others leaves them few bits. This sums what rounding lost, in a unit so much finer that half of
// the first fills 15 bits, and adds it to the result; unless the loss turns out to be within the allowance.
static NOINLINE void add_remainders(const run *bags, sum_plan *plan, uint32_t bag) {
  float lost_sums[EMBAG_MAX_DIM];
  float *own = scales_of(bags, plan, bag);
  const v128_t per_unit = wasm_v128_load32_splat(plan->per_units + bag);
  v128_t lost = wasm_f32x4_splat(0);
  for (uint32_t i = 0; i < bags->bounds[bag + 1] - bags->bounds[bag]; i += 4) {
    const v128_t exact = wasm_f32x4_mul(wasm_v128_load(own + i), per_unit);
    const v128_t remainder = wasm_f32x4_sub(exact, wasm_f32x4_nearest(exact));
    wasm_v128_store(own + i, remainder);
    lost = wasm_f32x4_add(lost, wasm_f32x4_abs(remainder));
  }
  const float allowed =
      ROUNDING_ALLOWANCE * wasm_f32x4_extract_lane(sum_lanes(plan->sizes[bag]), 0) * plan->per_units[bag];
  const bool was_decoded = bags->bounds[bag + 1] - bags->bounds[bag] == 1 && !bags->weights;
  if (was_decoded || wasm_f32x4_extract_lane(sum_lanes(lost), 0) <= (bags->is_precise ? 0 : allowed)) return;

  plan->per_units[bag] = 2 * LARGEST_MULTIPLIER;
  plan->units[bag] /= 2 * LARGEST_MULTIPLIER;
  plan->bias_sums[bag] = 0;
  sum_bags(bags, plan, bag, bag, lost_sums);
  float *out = bags->out + bag * bags->out_stride;
  const uint32_t dim = bags->table->dim;
  uint32_t column = 0;
  for (; column + 4 <= dim; column += 4) {
    wasm_v128_store(out + column, wasm_f32x4_add(wasm_v128_load(out + column), wasm_v128_load(lost_sums + column)));
  }
  for (; column < dim; column++) out[column] += lost_sums[column];
}

NOINLINE uint32_t sum_codes(const run *bags) {
  sum_plan plan;
  __builtin_assume(bags->bags > 0);
  plan_bags(bags, &plan);
  sum_bags(bags, &plan, 0, bags->bags - 1, bags->out);
  for (uint32_t first = 0; first < bags->bags; first += 4) {
    uint32_t bits = plan.troubles[first / 4] | (bags->is_precise ? ALL_LANES * LOSSY : 0);
    for (uint32_t bag = first; bits && bag < min_u32(first + 4, bags->bags); bag++, bits >>= 1) {
      if (bits & EXTREME) return bag;
      if (bits & LOSSY) add_remainders(bags, &plan, bag);
    }
  }
  return bags->bags;
}
