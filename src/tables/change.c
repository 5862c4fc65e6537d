// Changes to a table's rows, in place.
#include "score.h"

// Gives the table a mapping if it has none, and counts the ids of each stored row.
static void count_users(embag_change *job) {
  embag_table *table = job->table;
  const bool was_mapped = table->mapping_offset;
  table->mapping_offset = job->mapping_offset;
  int32_t *mapping = mapping_of(table);
  __builtin_memset(job->users, 0, table->stored_rows * sizeof(uint32_t));
  job->used_rows = 0;
  for (uint32_t id = 0; id < table->rows; id++) {
    if (!was_mapped) mapping[id] = (int32_t)id;
    if (mapping[id] >= 0) job->used_rows += job->users[mapping[id]]++ == 0;
  }
}

// Gives an id a stored row of its own, or with `removes` none.
static int32_t remap(embag_change *job, int32_t row, bool removes) {
  if (row >= 0 && !removes && job->users[row] == 1) return row;
  if (row >= 0) job->used_rows -= --job->users[row] == 0;
  if (removes) return -1;
  job->used_rows++;
  job->users[job->table->stored_rows] = 1;
  return (int32_t)job->table->stored_rows++;
}

EXPORT("change") COMPACT embag_status embag_change_rows(embag_change *job) {
  embag_table *table = job->table;
  window ids;
  open_window(&ids, &job->ids);
  const bool removes = !is_present(&job->rows);
  if (job->counts_users) count_users(job);
  for (uint32_t i = 0; i < job->ids.length; i++) {
    const uint32_t id = integer_at(&ids, i);
    const bool is_new = id == table->rows;
    table->rows += is_new;
    int32_t row = (int32_t)id;
    if (table->mapping_offset) {
      row = mapping_of(table)[id] = remap(job, is_new ? -1 : mapping_of(table)[id], removes);
    } else {
      job->used_rows = table->stored_rows = table->rows;
    }
    const row_pointer own = row < 0 ? zero_row(table) : stored_row(table, row);
    if (!removes) read_array(&job->rows, i * table->row_bytes, table->row_bytes, (void *)own);
    if (id < job->known_norms) find_norms(table, &own, 1, job->norms + id);
  }
  __builtin_memset(stored_row(table, table->stored_rows), 0, EMBAG_TABLE_SLACK);
  return EMBAG_OK;
}
