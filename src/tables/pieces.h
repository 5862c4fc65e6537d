// Rows a piece at a time, and the ids that choose them.
#ifndef EMBAG_PIECES_H
#define EMBAG_PIECES_H

#include "rows.h"

enum {
  PIECE_FLOATS = 32768,  // the floats that pass through at once, unless one row is longer
  MAX_PIECE_ROWS = 512,
  STAGE_FLOATS = PIECE_FLOATS + EMBAG_MAX_DIM + GROUP,  // room for any piece, and a whole group past its end
};

// How many rows of `dim` floats make one piece.
INLINE uint32_t piece_rows(uint32_t dim) { return min_u32(divide_up(PIECE_FLOATS, dim), MAX_PIECE_ROWS); }

// How many ids a kernel is to visit: those listed, or else every id.
INLINE uint32_t chosen_count(const embag_table *table, const embag_array *listed) {
  return is_present(listed) ? listed->length : table->rows;
}

// A piece of those ids, with their rows.
typedef struct {
  const int32_t *ids;
  row_pointer rows[MAX_PIECE_ROWS + 4];
  int32_t own_ids[MAX_PIECE_ROWS + 4];  // for ids that are in no window
} chosen_rows;

// Fills `piece` with `count` chosen ids from position `first`; the caller expects to go on as far as `limit`.
embag_status choose_rows(const embag_table *table, window *listed, uint32_t first, uint32_t count, uint32_t limit,
                         chosen_rows *piece);

// The same for `count` consecutive ids from `first`, which must exist.
void consecutive_rows(const embag_table *table, uint32_t first, uint32_t count, chosen_rows *piece);

// Checks that the integers from position `first` to `limit` are at least `least` and below `end`.
embag_status check_ids(window *ids, uint32_t first, uint32_t limit, int32_t least, uint32_t end);

// Checks all ids beforehand, if the job asks for that and writes its result in pieces of `step` ids.
INLINE embag_status check_lookup(const embag_lookup *job, window *ids, uint32_t step) {
  const bool needed = job->keeps_out && is_present(&job->ids) && job->ids.length > step;
  return needed ? check_ids(ids, 0, job->ids.length, 0, job->table->rows) : EMBAG_OK;
}

// Reads `count` numbers of any type that embag_pack takes. There must be room for whole vectors.
void read_floats(const embag_array *values, uint32_t first, uint32_t count, float *to);

#endif
