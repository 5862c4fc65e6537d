// The two steps of k-means: assigning points to centroids, as a matrix product, and averaging the points of each.
//
// The nearest centroid has the greatest point · centroid − ‖centroid‖² / 2. A point is compared with the groups
// first, and then with the centroids of the nearest few.
#include "../tables/doubles.h"
#include "points.h"

enum {
  BATCH = 1024,
  BATCH_BYTES = 1 << 20,
  TILE_BYTES = 16 << 10,  // the others that stay in the nearest cache while a batch of points passes by
  NONE = -1,
};

// A point, and its best matches so far, best first.
typedef struct {
  const point *own;
  embag_match best[EMBAG_MATCHES];
} neighbours;

typedef struct {
  const embag_array *others;
  uint32_t width;
  uint32_t kept;       // how many matches
  float square_share;  // of the other's ‖·‖², that its score gains
} comparison;

// Some points that are compared together.
typedef struct {
  uint32_t count;
  neighbours each[BATCH];
  neighbours *chosen[BATCH + 1];
  _Alignas(CACHE_LINE) uint8_t points[BATCH_BYTES];
} batch;

static NOINLINE void enter(embag_match *best, uint32_t kept, embag_match offered) {
  uint32_t at = kept;
  for (; at > 0 && offered.score > best[at - 1].score; at--) {
    if (at < kept) best[at] = best[at - 1];
  }
  if (at < kept) best[at] = offered;
}

// Compares two points with those of a tile, four at a time. The tile's first is number `start` of the others.
static NOINLINE void compare(neighbours *const two[2], const uint8_t *tile, uint32_t start, uint32_t count,
                             const comparison *by) {
  const uint32_t size = point_bytes(by->width);
  const uint32_t kept = by->kept;
  const uint8_t *own[2] = {(const uint8_t *)two[0]->own, (const uint8_t *)two[1]->own};
  for (uint32_t first = 0; first < count; first += 4, tile += 4 * size) {
    const row_pointer four[4] = {tile, tile + size, tile + 2 * size, tile + 3 * size};
    v128_t sums[2][4] = {0};
    uint32_t at = sizeof(embag_point);
    do {
      const v128_t values[2] = {wasm_v128_load(own[0] + at), wasm_v128_load(own[1] + at)};
      UNROLL for (uint32_t c = 0; c < 4; c++) {
        const v128_t other = wasm_v128_load(four[c] + at);
        UNROLL for (uint32_t s = 0; s < 2; s++) {
          sums[s][c] = wasm_i32x4_add(sums[s][c], wasm_i32x4_dot_i16x8(values[s], other));
        }
      }
      at += 16;
    } while (at < size);

    // This loads each point's first float, its length, as it would an 8-bit row's scale.
    const v128_t lengths = load_affines(8, four, 0).scale;
    const v128_t shares = wasm_f32x4_mul(lengths, wasm_f32x4_splat(by->square_share));
    UNROLL for (uint32_t s = 0; s < 2; s++) {
      const v128_t dots = wasm_f32x4_convert_i32x4(fold_each(wasm_i32x4_add, sums[s]));
      const v128_t factor = wasm_f32x4_splat(two[s]->own->head.length / (DIRECTION_LENGTH * DIRECTION_LENGTH));
      const v128_t scores = wasm_f32x4_mul(multiply_add(dots, factor, shares), lengths);
      uint32_t lanes = wasm_i32x4_bitmask(wasm_f32x4_gt(scores, wasm_f32x4_splat(two[s]->best[kept - 1].score)));
      for (lanes &= (1U << min_u32(count - first, 4)) - 1; lanes; lanes &= lanes - 1) {
        const uint32_t lane = __builtin_ctz(lanes);
        enter(two[s]->best, kept, (embag_match){((__f32x4)scores)[lane], (int32_t)(start + first + lane)});
      }
    }
  }
}

static void forget_matches(neighbours *near) {
  for (uint32_t i = 0; i < EMBAG_MATCHES; i++) near->best[i] = (embag_match){-__builtin_inff(), NONE};
}

// Reads as many points from `first` as a batch holds, and chooses all.
static COMPACT void read_batch(const embag_array *points, uint32_t first, uint32_t width, batch *some) {
  const uint32_t size = point_bytes(width);
  some->count = min_u32(points->length / size - first, min_u32(BATCH_BYTES / size, BATCH));
  read_array(points, first * size, some->count * size, some->points);
  for (uint32_t i = 0; i < some->count; i++) {
    some->chosen[i] = some->each + i;
    some->each[i].own = (const point *)(some->points + i * size);
    forget_matches(some->each + i);
  }
}

// Compares the chosen points with the others from `first` to `end`.
static COMPACT void compare_range(neighbours **chosen, uint32_t count, const comparison *by, uint32_t first,
                                  uint32_t end) {
  _Alignas(CACHE_LINE) uint8_t tile[TILE_BYTES + 4 * sizeof(point)];
  const uint32_t size = point_bytes(by->width);
  const uint32_t step = 4 * divide_up(TILE_BYTES / 4, size);
  if (count == 0) return;
  // Points go in twos, and an odd one gets a partner whose matches are dropped.
  neighbours partner = *chosen[0];
  chosen[count] = &partner;
  for (; first < end; first += step) {
    const uint32_t taken = min_u32(end - first, step);
    read_array(by->others, first * size, taken * size, tile);
    for (uint32_t i = 0; i < count; i += 2) compare(chosen + i, tile, first, taken, by);
  }
  chosen[count] = NULL;
}

static void compare_all(batch *some, const comparison *by) {
  compare_range(some->chosen, some->count, by, 0, by->others->length / point_bytes(by->width));
}

static COMPACT void compare_by_groups(batch *some, const embag_assignment *job, const comparison *by) {
  int32_t starts[EMBAG_MAX_GROUPS + 1];
  uint64_t is_near[EMBAG_MAX_GROUPS][BATCH / 64] = {0};  // a bit for each point
  compare_all(some, &(comparison){&job->coarse.groups, by->width, job->near_groups, by->square_share});
  for (uint32_t i = 0; i < some->count; i++) {
    const embag_match *groups = some->each[i].best;
    for (uint32_t j = 0; j < EMBAG_MATCHES && groups[j].number != NONE; j++) {
      is_near[groups[j].number][i / 64] |= 1ULL << i % 64;
    }
    forget_matches(some->each + i);
  }

  read_array(&job->coarse.starts, 0, job->coarse.starts.length, starts);
  for (uint32_t group = 0; group + 1 < job->coarse.starts.length; group++) {
    uint32_t count = 0;
    for (uint32_t word = 0; word < BATCH / 64; word++) {
      for (uint64_t bits = is_near[group][word]; bits; bits &= bits - 1) {
        some->chosen[count++] = some->each + 64 * word + __builtin_ctzll(bits);
      }
    }
    compare_range(some->chosen, count, by, starts[group], starts[group + 1]);
  }
}

static NOINLINE float square_distance(const point *a, const point *b, uint32_t width) {
  v128_t sums = wasm_i32x4_splat(0);
  for (uint32_t i = 0; i < width; i += 8) {
    sums =
        wasm_i32x4_add(sums, wasm_i32x4_dot_i16x8(wasm_v128_load(a->direction + i), wasm_v128_load(b->direction + i)));
  }
  const float cosine =
      wasm_f32x4_extract_lane(sum_lanes(wasm_f32x4_convert_i32x4(sums)), 0) / (DIRECTION_LENGTH * DIRECTION_LENGTH);
  return a->head.length * (a->head.length - 2 * b->head.length * cosine) + b->head.length * b->head.length;
}

// Of the next nearest centroids, the one with the least ‖residual‖² + 2 · (residual · u)², where u is the direction of
// the residual from the nearest.
static NOINLINE int32_t second_list(const neighbours *near, const comparison *by) {
  point first;
  point other;
  const uint32_t size = point_bytes(by->width);
  read_array(by->others, near->best[0].number * size, size, &first);
  const float own_square = near->own->head.length * near->own->head.length;
  const float first_square = own_square - 2 * near->best[0].score;
  embag_match second = {__builtin_inff(), near->best[0].number};
  for (uint32_t i = 1; i < EMBAG_MATCHES && near->best[i].number != NONE; i++) {
    const float square = own_square - 2 * near->best[i].score;
    // The rest are further still.
    if (square >= second.score) break;
    read_array(by->others, near->best[i].number * size, size, &other);
    // The dot product of the two residuals, by the law of cosines.
    const float overlap = (square + first_square - square_distance(&first, &other, by->width)) / 2;
    const float cost = square + (first_square > 0 ? 2 * overlap * overlap / first_square : 0);
    if (cost < second.score) second = (embag_match){cost, near->best[i].number};
  }
  return second.number;
}

EXPORT("assign") COMPACT embag_status embag_assign(const embag_assignment *job) {
  batch some;
  int32_t lists[2 * BATCH];
  const uint32_t each = job->lists_each;
  const comparison by = {&job->coarse.centroids, job->width, each == 1 ? 1 : EMBAG_MATCHES, -0.5F};
  for (uint32_t first = 0; first * each < job->lists.length; first += some.count) {
    read_batch(&job->points, first, job->width, &some);
    if (is_present(&job->coarse.groups)) {
      compare_by_groups(&some, job, &by);
    } else {
      compare_all(&some, &by);
    }
    for (uint32_t i = 0; i < some.count; i++) {
      // A point matches nothing if its groups are empty, or it is so long that its scores overflow.
      const bool has_match = some.each[i].best[0].number != NONE;
      lists[i * each] = has_match ? some.each[i].best[0].number : 0;
      if (each == 2) lists[2 * i + 1] = has_match ? second_list(some.each + i, &by) : 0;
    }
    write_array(&job->lists, first * each, some.count * each, lists);
  }
  return EMBAG_OK;
}

EXPORT("match") COMPACT embag_status embag_match_points(const embag_matching *job) {
  batch some;
  const uint32_t size = sizeof some.each->best;
  const comparison by = {&job->points, job->width, EMBAG_MATCHES, 0};
  for (uint32_t first = 0; first * size < job->matches.length; first += some.count) {
    read_batch(&job->queries, first, job->width, &some);
    compare_all(&some, &by);
    for (uint32_t i = 0; i < some.count; i++) write_array(&job->matches, (first + i) * size, size, some.each[i].best);
  }
  return EMBAG_OK;
}

// ---- The means of points, which become the centroids.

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
