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
