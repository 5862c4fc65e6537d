// Pruned tables: the plan of one, and the ids that it has left.
#include "pieces.h"

// Makes an id's entry of `mapping` 0 unless it is kept. If no ids are listed, all are kept.
static embag_status mark_kept(window *keep, int32_t *mapping, uint32_t rows) {
  __builtin_memset(mapping, !is_present(keep->array), rows * sizeof(int32_t));
  for (uint32_t first = 0; is_present(keep->array) && first < keep->array->length; first += WINDOW) {
    const uint32_t count = min_u32(keep->array->length - first, WINDOW);
    const int32_t *ids = read_window(keep, first, count, keep->array->length);
    const embag_status status = check_ids(keep, first, first + count, 0, rows);
    if (status) return status;
    for (uint32_t i = 0; i < count; i++) mapping[ids[i]] = 1;
  }
  return EMBAG_OK;
}

EXPORT("renumber") COMPACT embag_status embag_renumber(embag_renumbering *job) {
  const uint32_t rows = job->rows;
  const uint32_t stored_rows = job->stored_rows;
  int32_t *mapping = job->work;
  int32_t *new_rows = mapping + rows;  // for each old stored row: 0 if unused, or else one more than its new number
  window view;
  open_window(&view, &job->keep);
  const embag_status status = mark_kept(&view, mapping, rows);
  if (status) return status;

  __builtin_memset(new_rows, 0, stored_rows * sizeof(int32_t));
  open_window(&view, &job->mapping);
  for (uint32_t id = 0; id < rows; id++) {
    const int32_t row = is_present(&job->mapping) ? integer_at(&view, id) : (int32_t)id;
    mapping[id] = mapping[id] ? row : -1;
    if (mapping[id] >= 0) new_rows[row] = 1;
  }

  int32_t kept = 0;
  for (uint32_t row = 0; row < stored_rows; row++) new_rows[row] = new_rows[row] ? ++kept : 0;
  for (uint32_t id = 0; id < rows; id++) mapping[id] = mapping[id] < 0 ? -1 : new_rows[mapping[id]] - 1;
  // No new number is above its old one, so the list can overwrite what it has passed.
  for (uint32_t row = 0; row < stored_rows; row++) {
    if (new_rows[row]) new_rows[new_rows[row] - 1] = (int32_t)row;
  }
  job->old_rows.length = (uint32_t)kept;
  write_array(&job->new_mapping, 0, rows, mapping);
  write_array(&job->old_rows, 0, (uint32_t)kept, new_rows);
  return EMBAG_OK;
}

EXPORT("liveIds") COMPACT embag_status embag_live_ids(embag_census *job) {
  int32_t ids[WINDOW];
  const int32_t *mapping = mapping_of(job->table);
  const uint32_t rows = job->table->rows;
  job->out.length = 0;
  for (uint32_t id = 0; id < rows; id++) job->out.length += mapping[id] >= 0;
  for (uint32_t id = 0, done = 0, held = 0; done < job->out.length; done += held) {
    for (held = 0; held < WINDOW && id < rows; id++) {
      ids[held] = (int32_t)id;
      held += mapping[id] >= 0;
    }
    write_array(&job->out, done, held, ids);
  }
  return EMBAG_OK;
}
