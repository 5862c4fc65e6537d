// The means of points, which become the centroids.
#include "../tables/doubles.h"
#include "points.h"

enum { SUM_EXTRA = 4 };

static NOINLINE void add_point(float *sum, const point *added, uint32_t width) {
  const v128_t factor = wasm_f32x4_splat(added->head.length / DIRECTION_LENGTH);
  for (uint32_t i = 0; i < width; i += 4) {
    const v128_t four = wasm_f32x4_convert_i32x4(wasm_i32x4_load16x4(added->direction + i));
    wasm_v128_store(sum + i, multiply_add(four, factor, wasm_v128_load(sum + i)));
  }
  sum[width]++;
}

EXPORT("addPoints") COMPACT embag_status embag_add_points(const embag_summing *job) {
  point added;
  float sum[EMBAG_MAX_INDEX_DIM + SUM_EXTRA];
  window lists;
  open_window(&lists, &job->lists);
  const uint32_t stride = job->width + SUM_EXTRA;
  const uint32_t size = point_bytes(job->width);
  for (uint32_t i = 0; i < job->lists.length; i++) {
    const int32_t list = integer_at(&lists, i);
    if (list < 0) continue;
    const uint32_t at = stride * list;
    read_array(&job->points, i * size, size, &added);
    read_array(&job->sums, at, stride, sum);
    add_point(sum, &added, job->width);
    write_array(&job->sums, at, stride, sum);
  }
  return EMBAG_OK;
}

EXPORT("average") COMPACT embag_status embag_average(const embag_averaging *job) {
  float row[EMBAG_MAX_INDEX_DIM + SUM_EXTRA];
  const uint32_t width = job->width;
  const uint32_t stride = width + SUM_EXTRA;
  for (uint32_t i = 0; i < job->rows.length / width; i++) {
    row[width] = 0;
    if (is_present(&job->sums)) read_array(&job->sums, i * stride, stride, row);
    if (row[width] > 0) {
      scale_floats(row, width, 1.0 / row[width]);
      if (job->length > 0) {
        // A centroid of zeros would be the nearest to every row that has no good one.
        if (normalize(row, width) == 0) row[0] = 1;
        scale_floats(row, width, job->length);
      }
      write_array(&job->rows, i * width, width, row);
    } else {
      read_array(&job->rows, i * width, width, row);
    }
    const float length = (float)normalize(row, width);
    write_point(&job->points, i, row, width, length);
  }
  return EMBAG_OK;
}
