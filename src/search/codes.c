#include "codes.h"

void decode_centroid(const embag_index *index, uint32_t list, float *values) {
  const row_pointer row = stored_row(index->centroids, list);
  decode_rows(index->centroids, &row, 1, values, 0);
}

void decode_residual(const embag_table *rows, row_pointer row, float *values) {
  const embag_table untagged = {.bits = rows->bits, .dim = width_of(rows)};
  const row_pointer codes = row + EMBAG_TAG_BYTES;
  decode_rows(&untagged, &codes, 1, values, 0);
}

NOINLINE void decode_row(const embag_index *index, row_pointer row, float *values) {
  float anchor[EMBAG_MAX_INDEX_DIM];
  const tag own = tag_of(row);
  decode_centroid(index, own.anchor, anchor);
  decode_residual(index->rows, row, values);
  blend(values, 1, anchor, own.factor, index->space.width);
}

EXPORT("decode") COMPACT embag_status embag_decode(const embag_decoding *job) {
  float values[EMBAG_MAX_INDEX_DIM];
  window ids;
  open_window(&ids, &job->ids);
  const embag_index *index = &job->index;
  const uint32_t columns = job->is_rotated ? index->space.width : index->space.dim;
  for (uint32_t i = 0; i < job->ids.length; i++) {
    const row_pointer row = row_of(index->rows, integer_at(&ids, i));
    if (row) {
      decode_row(index, row, values);
      if (!job->is_rotated) rotate_back(&index->space, values);
    } else {
      __builtin_memset(values, 0, columns * sizeof(float));
    }
    write_array(&job->out, i * columns, columns, values);
  }
  return EMBAG_OK;
}

static bool is_in_range(const embag_tag_check *job, tag own) {
  const uint32_t last_list = max_u32(own.anchor, max_u32(own.lists[0], own.lists[1]));
  return (uint32_t)own.id < job->id_count && __builtin_isfinite(own.factor) && last_list < job->list_count;
}

EXPORT("checkTags") embag_status embag_check_tags(const embag_tag_check *job) {
  uint32_t sizes[EMBAG_MAX_LISTS];
  const embag_table *rows = job->rows;
  __builtin_memset(sizes, 0, job->list_count * sizeof *sizes);
  uint32_t found = 0;
  for (uint32_t row = 0; row < rows->stored_rows; row++) {
    const tag own = tag_of(stored_row(rows, row));
    if (!is_in_range(job, own)) return fault(EMBAG_BAD_ID, NULL, row);
    if (!job->is_whole) continue;
    const row_pointer mapped = row_of(rows, own.id);
    if (mapped == stored_row(rows, row)) {
      found++;
      for (uint32_t i = 0; i < list_count(own); i++) sizes[own.lists[i]]++;
    } else if (!job->has_copies || !mapped || tag_of(mapped).id != own.id) {
      return fault(EMBAG_BAD_ID, NULL, row);
    }
  }

  // Each of those rows was found by its own id. If more ids than that have a row, one has another's.
  uint32_t live = 0;
  for (int32_t id = 0; job->is_whole && id < (int32_t)job->id_count; id++) live += row_of(rows, id) != NULL;
  for (int32_t id = 0; live > found; id++) {
    const row_pointer mapped = row_of(rows, id);
    if (mapped && tag_of(mapped).id != id) return fault(EMBAG_BAD_ID, NULL, mapping_of(rows)[id]);
  }
  if (is_present(&job->sizes)) write_array(&job->sizes, 0, job->list_count, sizes);
  return EMBAG_OK;
}

// ---- Encoding: what is done to a row before the table's own kernel packs it, and after.

enum { MAX_TAG_COLUMNS = 8 * EMBAG_TAG_BYTES / 2 };

typedef struct {
  float anchor[EMBAG_MAX_INDEX_DIM];
  float tagged[MAX_TAG_COLUMNS + EMBAG_MAX_INDEX_DIM];
  float *values;  // the residual, in `tagged` after the tag's columns
  uint32_t width;
  float per_square;  // 1 / ‖anchor‖²
  float factor;
  float square;  // of the residual
} parts;

static void read_anchor(const embag_array *centroids, uint32_t anchor, uint32_t width, float *values) {
  uint8_t codes[EMBAG_MAX_INDEX_DIM + 2 * sizeof(float)];
  const embag_table format = {.bits = 8, .dim = width, .row_bytes = width + 2 * sizeof(float)};
  const row_pointer row = codes;
  read_array(centroids, anchor * format.row_bytes, format.row_bytes, codes);
  decode_rows(&format, &row, 1, values, 0);
}

// Splits a row into a multiple of its anchor, and a residual at right angles to that.
static NOINLINE void split_row(const embag_encoding *job, uint32_t row, uint32_t anchor, parts *split) {
  const uint32_t width = width_of(job->table);
  split->width = width;
  split->values = split->tagged + tag_columns(job->table->bits);
  read_array(&job->rows, row * width, width, split->values);
  read_anchor(&job->centroids, anchor, width, split->anchor);
  split->per_square = per_square(dot(split->anchor, split->anchor, width));
  split->factor = dot(split->values, split->anchor, width) * split->per_square;
  blend(split->values, 1, split->anchor, -split->factor, width);
  split->square = dot(split->values, split->values, width);
}

// Where the outermost value of the best even grid for a normal distribution lies, in standard deviations (Max, 1960).
INLINE float outermost_value(uint32_t bits) { return bits == 8 ? 3.92F : bits == 4 ? 2.514F : 1.494F; }

static NOINLINE void clip(float *values, uint32_t width, float limit) {
  for (uint32_t i = 0; i < width; i += 4) {
    const v128_t four = wasm_f32x4_pmin(wasm_v128_load(values + i), wasm_f32x4_splat(limit));
    wasm_v128_store(values + i, wasm_f32x4_pmax(four, wasm_f32x4_splat(-limit)));
  }
}

EXPORT("subtract") COMPACT embag_status embag_subtract(const embag_encoding *job) {
  parts split;
  window lists;
  open_window(&lists, &job->lists);
  const embag_table *table = job->table;
  __builtin_memset(split.tagged, 0, MAX_TAG_COLUMNS * sizeof(float));
  for (uint32_t row = 0; row < table->stored_rows; row++) {
    split_row(job, row, integer_at(&lists, 2 * row), &split);
    if (!__builtin_isfinite(split.square + split.factor * split.factor)) return fault(EMBAG_ROW_OVERFLOW, NULL, row);
    clip(split.values, split.width, outermost_value(table->bits) * __builtin_sqrtf(split.square / (float)split.width));
    write_array(&job->residuals, row * table->dim, table->dim, split.tagged);
  }
  return EMBAG_OK;
}

// Multiplies a stored row by a number, unless its format cannot hold the result.
static bool stretch_row(embag_table *table, uint32_t row, float stretch) {
  uint8_t *at = stored_row(table, row) + code_bytes(table->bits, table->dim);
  v128_t pair =
      table->bits == 8 ? wasm_v128_load64_zero(at) : from_top_halves(low_words_on_top(wasm_v128_load32_zero(at)));
  return store_affine(table->bits, at, wasm_f32x4_mul(pair, wasm_f32x4_splat(stretch)));
}

EXPORT("tagRows") COMPACT embag_status embag_tag_rows(const embag_encoding *job) {
  parts split;
  float unpacked[EMBAG_MAX_INDEX_DIM];
  window ids;
  window lists;
  embag_table *table = job->table;
  open_window(&ids, &job->ids);
  open_window(&lists, &job->lists);
  for (uint32_t row = 0; row < table->stored_rows; row++) {
    const uint16_t first = integer_at(&lists, 2 * row);
    const uint16_t second = integer_at(&lists, 2 * row + 1);
    split_row(job, row, first, &split);
    decode_residual(table, stored_row(table, row), unpacked);
    const float agreement = dot(split.values, unpacked, split.width);
    // They disagree only if the residual is too small for the row's scale.
    const float stretch = agreement > split.square / 4 ? split.square / agreement : 1;
    if (!stretch_row(table, row, stretch)) return fault(EMBAG_ROW_OVERFLOW, NULL, row);
    const float along_anchor = stretch * dot(unpacked, split.anchor, split.width) * split.per_square;
    set_tag(stored_row(table, row), (tag){integer_at(&ids, row), split.factor - along_anchor, first, {first, second}});
  }
  return EMBAG_OK;
}
