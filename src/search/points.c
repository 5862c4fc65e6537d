#include "points.h"

NOINLINE int32_t integer_at(window *view, uint32_t position) {
  return *(const int32_t *)read_window_inline(view, position, 1, view->array->length);
}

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
