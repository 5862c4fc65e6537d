// A run: a few short bags of one table, with their ids checked and their rows found. The pooling kernels work on these.
#ifndef EMBAG_RUN_H
#define EMBAG_RUN_H

#include "rows.h"

enum {
  MAX_SHORT_BAG = EMBAG_SMALL_BAG,  // 256, so that a column's sum of 15-bit scales times 8-bit codes fits 31 bits
  MAX_RUN_IDS = 1024,
  MAX_RUN_BAGS = 256,
  LOOKAHEAD = 32,    // while they add one row, the kernels touch the same columns of the row this far on
  TILE = 2 * GROUP,  // the columns that eight accumulators hold across a bag
};

typedef struct {
  const embag_table *table;
  embag_mode mode;
  bool is_precise;
  uint32_t bags;
  const float *weights;  // one for each row, or NULL
  float *out;            // bag i's result is the `dim` floats at out + i · out_stride
  uint32_t out_stride;
  uint32_t bounds[MAX_RUN_BAGS + 1];              // bag i is rows[bounds[i]] up to rows[bounds[i + 1]]
  row_pointer rows[MAX_RUN_IDS + LOOKAHEAD + 4];  // the last row is followed by zero rows
  float kept_weights[MAX_RUN_IDS + 4];            // where `weights` points once padding is dropped
} run;

// Given a run whose rows are found, drops those of the padding id, and readies the rest. `table_bytes` is the size of
// all the tables that compete for the caches.
void complete_run(run *current, const int32_t *ids, int32_t padding, uint64_t table_bytes);

// Each pools a run, and returns how many bags it finished before one whose numbers are too extreme for float32.
uint32_t pool_run(const run *bags);     // by one of these:
uint32_t sum_codes(const run *bags);    // sum and mean, at 8, 4 and 2 bits
uint32_t pool_floats(const run *bags);  // the rest

#endif
