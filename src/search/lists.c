// Making entries, and keeping each list's in one piece.
#include "lists.h"

enum { UNLINKED_AT_ONCE = 1 << 18 };

// A list's best score is about that of its centroid, plus this share of its farthest row's distance. Sentence vectors
// and recommenders' factors both need the fewest rows scanned between 0.1 and 0.3.
static const float REACH_SHARE = 0.2F;
// For normally distributed columns, ‖residual‖² is this many times width · scale².
static const float SQUARE_PER_SCALE = 0.6366F;

INLINE float total_of(v128_t four) { return wasm_f32x4_extract_lane(sum_lanes(four), 0); }

static NOINLINE void write_entry(entry_block *block, uint32_t lane, const float *row, const float *centroid,
                                 float centroid_square, uint32_t width) {
  const float factor = dot(row, centroid, width) * per_square(centroid_square);
  const v128_t sign_bit = opaque_splat(INT32_MIN);
  v128_t sizes = wasm_f32x4_splat(0);
  v128_t squares = sizes;
  v128_t signs_along_centroid = sizes;
  for (uint32_t column = 0; column < width; column += 8) {
    v128_t residual[2];
    v128_t along[2];
    UNROLL for (uint32_t i = 0; i < 2; i++) {
      const v128_t of_centroid = wasm_v128_load(centroid + column + 4 * i);
      residual[i] = multiply_add(of_centroid, wasm_f32x4_splat(-factor), wasm_v128_load(row + column + 4 * i));
      along[i] = wasm_v128_xor(of_centroid, wasm_v128_and(residual[i], sign_bit));
    }
    block->signs[column / 8][lane] = wasm_i32x4_bitmask(residual[0]) | wasm_i32x4_bitmask(residual[1]) << 4;
    sizes = wasm_f32x4_add(
        sizes, wasm_f32x4_add(wasm_v128_andnot(residual[0], sign_bit), wasm_v128_andnot(residual[1], sign_bit)));
    squares = wasm_f32x4_add(squares, multiply_add(residual[0], residual[0], wasm_f32x4_mul(residual[1], residual[1])));
    signs_along_centroid = wasm_f32x4_add(signs_along_centroid, wasm_f32x4_add(along[0], along[1]));
  }
  // This scale leaves the estimate no error along the residual, and this factor none along the centroid.
  const float size = total_of(sizes);
  const float scale = size > 0 ? total_of(squares) / size : 0;
  block->scales[lane] = scale;
  block->factors[lane] = factor - scale * total_of(signs_along_centroid) * per_square(centroid_square);
}

static void copy_entry(uint8_t *blocks, uint32_t width, uint32_t from, uint32_t to) {
  const entry_block *source = block_at(blocks, width, from);
  entry_block *target = block_at(blocks, width, to);
  from %= LANES;
  to %= LANES;
  target->ids[to] = source->ids[from];
  target->other_lists[to] = source->other_lists[from];
  target->scales[to] = source->scales[from];
  target->factors[to] = source->factors[from];
  for (uint32_t i = 0; i < width / 8; i++) target->signs[i][to] = source->signs[i][from];
}

// Raises a list's reach to suit one of its entries. NaN, which a damaged row may give, raises nothing.
static void extend_reach(const embag_index *index, uint32_t list, const entry_block *block, uint32_t lane) {
  const float along = block->factors[lane] - 1;
  const float across = block->scales[lane];
  const float square =
      along * along * index->squares[list] + across * across * SQUARE_PER_SCALE * (float)index->space.width;
  const float reach = REACH_SHARE * __builtin_sqrtf(square);
  if (reach > index->reaches[list] && __builtin_isfinite(reach)) index->reaches[list] = reach;
}

EXPORT("describeCentroids") COMPACT embag_status embag_describe_centroids(const embag_index *job) {
  float centroid[EMBAG_MAX_INDEX_DIM];
  const uint32_t width = job->space.width;
  const uint32_t count = job->centroids->rows;
  __builtin_memset(job->mean, 0, width * sizeof(float));
  for (uint32_t list = 0; list < count; list++) {
    decode_centroid(job, list, centroid);
    job->squares[list] = dot(centroid, centroid, width);
    blend(job->mean, 1, centroid, 1 / (float)count, width);
  }
  const float mean_square = dot(job->mean, job->mean, width);
  for (uint32_t list = 0; list < count; list++) {
    decode_centroid(job, list, centroid);
    write_entry(block_at(job->centroid_blocks, width, list), list % LANES, centroid, job->mean, mean_square, width);
  }
  return EMBAG_OK;
}

static NOINLINE void link_row(const embag_index *index, row_pointer row) {
  float values[EMBAG_MAX_INDEX_DIM];
  float centroid[EMBAG_MAX_INDEX_DIM];
  const uint32_t width = index->space.width;
  const tag own = tag_of(row);
  decode_row(index, row, values);
  index->anchored[own.anchor]++;
  for (uint32_t i = 0; i < list_count(own); i++) {
    const uint32_t list = own.lists[i];
    const uint32_t entry = index->sizes[list]++;
    entry_block *block = block_at(blocks_of(index, list), width, entry);
    const uint32_t lane = entry % LANES;
    block->ids[lane] = own.id;
    block->other_lists[lane] = own.lists[1 - i];
    decode_centroid(index, list, centroid);
    write_entry(block, lane, values, centroid, index->squares[list], width);
    extend_reach(index, list, block, lane);
  }
}

EXPORT("link") COMPACT embag_status embag_link(const embag_linking *job) {
  window ids;
  window lists;
  open_window(&ids, &job->ids);
  open_window(&lists, &job->lists);
  for (uint32_t i = 0; i < job->ids.length; i++) {
    uint8_t *row = row_of(job->index.rows, integer_at(&ids, i));
    if (!row) continue;
    if (is_present(&job->lists)) {
      tag own = tag_of(row);
      for (uint32_t j = 0; j < 2; j++) own.lists[j] = integer_at(&lists, 2 * i + j);
      set_tag(row, own);
    }
    link_row(&job->index, row);
  }
  return EMBAG_OK;
}

static bool is_among(int32_t id, const int32_t *ascending, uint32_t count) {
  while (count > 1) {
    const uint32_t half = count / 2;
    ascending += ascending[half] <= id ? half : 0;
    count -= half;
  }
  return *ascending == id;
}

// Drops a list's entries of some ids. Its reach shrinks to suit those that are left.
static NOINLINE void drop_entries(const embag_index *index, uint32_t list, const int32_t *ids, uint32_t count) {
  const uint32_t width = index->space.width;
  uint8_t *blocks = blocks_of(index, list);
  index->reaches[list] = 0;
  for (uint32_t entry = 0; entry < index->sizes[list];) {
    const entry_block *block = block_at(blocks, width, entry);
    if (is_among(block->ids[entry % LANES], ids, count)) {
      copy_entry(blocks, width, --index->sizes[list], entry);
    } else {
      extend_reach(index, list, block, entry++ % LANES);
    }
  }
}

// Each list is visited once for many ids, so that emptying a long one takes no quadratic time.
EXPORT("unlink") COMPACT embag_status embag_unlink(const embag_linking *job) {
  int32_t ids[UNLINKED_AT_ONCE];
  bool is_touched[EMBAG_MAX_LISTS];
  const embag_index *index = &job->index;
  const uint32_t lists = index->centroids->rows;
  for (uint32_t first = 0; first < job->ids.length; first += UNLINKED_AT_ONCE) {
    const uint32_t count = min_u32(job->ids.length - first, UNLINKED_AT_ONCE);
    read_array(&job->ids, first, count, ids);
    __builtin_memset(is_touched, false, lists);
    for (uint32_t i = 0; i < count; i++) {
      const row_pointer row = row_of(index->rows, ids[i]);
      if (!row) continue;
      const tag own = tag_of(row);
      index->anchored[own.anchor]--;
      is_touched[own.lists[0]] = is_touched[own.lists[1]] = true;
    }
    for (uint32_t list = 0; list < lists; list++) {
      if (is_touched[list]) drop_entries(index, list, ids, count);
    }
  }
  return EMBAG_OK;
}

EXPORT("members") COMPACT embag_status embag_members(const embag_membership *job) {
  int32_t ids[WINDOW];
  uint32_t starts[EMBAG_MAX_LISTS + 1] = {0};
  window lists;
  open_window(&lists, &job->lists);
  const embag_index *index = &job->index;
  uint32_t found = 0;
  for (uint32_t i = 0; i < job->lists.length; i++) {
    const uint32_t list = integer_at(&lists, i);
    for (uint32_t entry = 0; entry < index->sizes[list]; entry++) {
      const int32_t id = block_at(blocks_of(index, list), index->space.width, entry)->ids[entry % LANES];
      if (!job->has_copies && tag_of(row_of(index->rows, id)).lists[0] != list) continue;
      ids[found++ % WINDOW] = id;
      if (found % WINDOW == 0) write_array(&job->ids, found - WINDOW, WINDOW, ids);
    }
    starts[i + 1] = found;
  }
  write_array(&job->ids, found - found % WINDOW, found % WINDOW, ids);
  write_array(&job->starts, 0, job->starts.length, starts);
  return EMBAG_OK;
}
