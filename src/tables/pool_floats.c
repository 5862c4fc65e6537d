// Pooling of decoded values: the maximum of any rows, and the sum of float rows.
#include "run.h"

// Those of the run's rows, if they have codes.
typedef struct {
  float scales[MAX_RUN_IDS];
  float biases[MAX_RUN_IDS];
} run_affines;

static void load_run_affines(const run *bags, run_affines *maps) {
  const uint32_t bits = bags->table->bits;
  for (uint32_t i = 0; i < bags->bounds[bags->bags]; i += 4) {
    const affine four = load_affines(bits, bags->rows + i, code_bytes(bits, bags->table->dim));
    wasm_v128_store(maps->scales + i, four.scale);
    wasm_v128_store(maps->biases + i, four.bias);
  }
}

// Pools a GROUP of columns of at least one row. More would not stay in the registers, beside the values on their way.
INLINE void pool_group(uint32_t bits, bool max, const run *bags, const run_affines *maps, uint32_t bag, uint32_t column,
                       float *out) {
  static const float ONE = 1;
  const uint32_t first = bags->bounds[bag];
  const uint32_t count = bags->bounds[bag + 1] - first;
  const float *weight = bags->weights ? bags->weights + first : &ONE;
  const uint32_t weight_step = bags->weights ? 1 : 0;

  v128_t pooled[4];
  UNROLL for (uint32_t part = 0; part < 4; part++) pooled[part] = wasm_f32x4_splat(max ? -__builtin_inff() : -0.0F);
  uint32_t i = first;
  do {
    const affine map = {wasm_v128_load32_splat(maps->scales + i), wasm_v128_load32_splat(maps->biases + i)};
    v128_t values[4];
    decode_group(bits, bags->rows[i], column, map, values);
    touch(bags->rows[i + LOOKAHEAD] + group_offset(bits, column));
    UNROLL for (uint32_t part = 0; part < 4; part++) {
      pooled[part] = max ? wasm_f32x4_pmax(pooled[part], values[part])
                         : multiply_add(values[part], wasm_v128_load32_splat(weight), pooled[part]);
    }
    weight += weight_step;
  } while (++i < first + count);

  const v128_t share = wasm_f32x4_splat(bags->mode == EMBAG_MEAN ? 1 / (float)(int32_t)count : 1);
  UNROLL for (uint32_t part = 0; part < 4; part++) {
    wasm_v128_store(out + 4 * part, max ? pooled[part] : wasm_f32x4_mul(pooled[part], share));
  }
}

INLINE void pool_bag_as(uint32_t bits, bool max, const run *bags, const run_affines *maps, uint32_t bag, float *out) {
  const uint32_t dim = bags->table->dim;
  float partial[GROUP];
  for (uint32_t column = 0; column < dim; column += GROUP) {
    pool_group(bits, max, bags, maps, bag, column, tile_target(partial, out + column, dim - column, GROUP));
    finish_tile(partial, out + column, dim - column, GROUP);
  }
}

NOINLINE uint32_t pool_floats(const run *bags) {
  const uint32_t bits = bags->table->bits;
  const uint32_t dim = bags->table->dim;
  run_affines maps;
  if (has_codes(bits)) load_run_affines(bags, &maps);
  float *out = bags->out;
  for (uint32_t bag = 0; bag < bags->bags; bag++, out += bags->out_stride) {
    if (bags->bounds[bag] == bags->bounds[bag + 1]) {
      __builtin_memset(out, 0, dim * sizeof(float));
    } else if (bags->mode == EMBAG_MAX) {
      BY_BITS(bits, pool_bag_as, true, bags, &maps, bag, out);
    } else {
      BY_FLOAT_BITS(bits, pool_bag_as, false, bags, &maps, bag, out);
      if (first_not_finite(out, dim) < dim) return bag;
    }
  }
  return bags->bags;
}
