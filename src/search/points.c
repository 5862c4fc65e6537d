#include "points.h"

#include <float.h>

#include "../tables/doubles.h"

// ---- The rotation
//
// It spreads each row evenly over its columns, so that one grid suits them all, and needs no matrix.
// Files depend on it: docs/file-format.md describes it.

enum { ROUNDS = 3 };

// Negates each column whose number, mixed with the round's, has its top bit set.
static NOINLINE void flip_signs(float *values, uint32_t width, uint32_t round) {
  const v128_t four = opaque_splat(4);
  const v128_t first = opaque_splat((int32_t)0x9e3779b1);
  const v128_t second = opaque_splat((int32_t)0x85ebca6b);
  const v128_t sign = opaque_splat(INT32_MIN);
  v128_t columns = wasm_i32x4_add(wasm_u32x4_splat((round + 1) << 16), wasm_i32x4_make(0, 1, 2, 3));
  for (uint32_t i = 0; i < width; i += 4, columns = wasm_i32x4_add(columns, four)) {
    v128_t mixed = wasm_i32x4_mul(columns, first);
    mixed = wasm_i32x4_mul(wasm_v128_xor(mixed, wasm_u32x4_shr(mixed, 15)), second);
    wasm_v128_store(values + i, wasm_v128_xor(wasm_v128_load(values + i), wasm_v128_and(mixed, sign)));
  }
}

// Replaces each two values that are `gap` apart by their sum and their difference, times a factor.
static NOINLINE void mix_pairs(float *values, uint32_t count, uint32_t gap, float factor) {
  for (const float *end = values + count; values < end; values += gap) {
    for (const float *middle = values + gap; values < middle; values += 4) {
      const v128_t a = wasm_f32x4_mul(wasm_v128_load(values), wasm_f32x4_splat(factor));
      const v128_t b = wasm_f32x4_mul(wasm_v128_load(values + gap), wasm_f32x4_splat(factor));
      wasm_v128_store(values, wasm_f32x4_add(a, b));
      wasm_v128_store(values + gap, wasm_f32x4_sub(a, b));
    }
  }
}

// The Hadamard transform of a power of two of values, which keeps their length.
static NOINLINE void transform(float *values, uint32_t count) {
  const v128_t odd_signs = wasm_i64x2_shl(opaque_splat(1), 63);
  const v128_t high_signs = wasm_i32x4_shuffle(odd_signs, odd_signs, 0, 0, 1, 1);
  for (uint32_t i = 0; i < count; i += 4) {
    v128_t four = wasm_v128_load(values + i);
    four = wasm_f32x4_add(wasm_v128_xor(four, odd_signs), swap_neighbours(four));
    wasm_v128_store(values + i, wasm_f32x4_add(wasm_v128_xor(four, high_signs), swap_halves(four)));
  }
  for (uint32_t gap = 4; gap < count; gap *= 2) {
    mix_pairs(values, count, gap, gap == 4 ? 1 / __builtin_sqrtf((float)count) : 1);
  }
}

// Transforms the largest power of two of values, at one end of the row or the other.
static void transform_end(float *values, uint32_t width, uint32_t round) {
  const uint32_t power = 1U << (31 - __builtin_clz(width));
  transform(round % 2 ? values + width - power : values, power);
}

// Unless the width is a power of two, the two ends may overlap in a few columns only.
static void mix_halves(float *values, uint32_t width) {
  if (__builtin_popcount(width) > 1) mix_pairs(values, width, width / 2, __builtin_sqrtf(0.5F));
}

COMPACT embag_status rotate_row(const embag_space *space, const embag_array *values, uint32_t first, float *direction,
                                float *length) {
  const uint32_t dim = space->dim;
  __builtin_memset(direction + dim, 0, (space->width - dim) * sizeof(float));
  const embag_status status = read_finite(values, first, dim, direction);
  if (status) return status;
  const double own_length = normalize(direction, space->width);
  *length = (float)__builtin_wasm_min_f64((space->cosine ? own_length > 0 : own_length) * space->unit, FLT_MAX);
  for (uint32_t round = 0; round < ROUNDS; round++) {
    flip_signs(direction, space->width, round);
    transform_end(direction, space->width, round);
    mix_halves(direction, space->width);
  }
  return EMBAG_OK;
}

// Each step is its own inverse.
COMPACT void rotate_back(const embag_space *space, float *row) {
  for (uint32_t round = ROUNDS; round-- > 0;) {
    mix_halves(row, space->width);
    transform_end(row, space->width, round);
    flip_signs(row, space->width, round);
  }
  scale_floats(row, space->dim, 1.0 / space->unit);
}

// ---- Points

NOINLINE void write_point(const embag_array *points, uint32_t number, const float *direction, uint32_t width,
                          float length) {
  point made;
  made.head = (embag_point){length, {0}};
  const v128_t factor = wasm_f32x4_splat(DIRECTION_LENGTH);
  const v128_t shifter = opaque_splat(SHIFTER_BITS);
  for (uint32_t i = 0; i < width; i += 4) {
    const v128_t four = round_by(shifter, wasm_f32x4_mul(wasm_v128_load(direction + i), factor));
    wasm_v128_store64_lane(made.direction + i, wasm_i16x8_narrow_i32x4(four, four), 0);
  }
  write_array(points, number * point_bytes(width), point_bytes(width), &made);
}

NOINLINE void blend(float *to, float a, const float *other, float b, uint32_t width) {
  for (uint32_t i = 0; i < width; i += 4) {
    const v128_t added = wasm_f32x4_mul(wasm_v128_load(other + i), wasm_f32x4_splat(b));
    wasm_v128_store(to + i, multiply_add(wasm_v128_load(to + i), wasm_f32x4_splat(a), added));
  }
}

NOINLINE float dot(const float *a, const float *b, uint32_t width) {
  v128_t sums[2] = {0};
  for (uint32_t i = 0; i < width; i += 8) {
    UNROLL for (uint32_t j = 0; j < 2; j++) {
      sums[j] = multiply_add(wasm_v128_load(a + i + 4 * j), wasm_v128_load(b + i + 4 * j), sums[j]);
    }
  }
  return wasm_f32x4_extract_lane(sum_lanes(wasm_f32x4_add(sums[0], sums[1])), 0);
}

EXPORT("rotate") COMPACT embag_status embag_rotate(const embag_rotation *job) {
  float row[EMBAG_MAX_INDEX_DIM];
  const uint32_t dim = job->space.dim;
  const uint32_t width = job->space.width;
  window chosen;
  open_window(&chosen, &job->chosen);
  const bool is_chosen = is_present(&job->chosen);
  for (uint32_t i = 0; i < (is_chosen ? job->chosen.length : job->values.length / dim); i++) {
    float length;
    const uint32_t first = dim * (is_chosen ? (uint32_t)integer_at(&chosen, i) : i);
    const embag_status status = rotate_row(&job->space, &job->values, first, row, &length);
    if (status) return status;
    if (is_present(&job->points)) write_point(&job->points, i, row, width, length);
    if (!is_present(&job->rows)) continue;
    blend(row, length, row, 0, width);
    write_array(&job->rows, i * width, width, row);
  }
  return EMBAG_OK;
}
