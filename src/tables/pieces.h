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
uint32_t piece_rows(uint32_t dim);

// How many ids a kernel is to visit: those listed, or else every id.
INLINE uint32_t chosen_count(const embag_table *table, const embag_array *listed) {
  return is_present(listed) ? listed->length : table->rows;
}

// Finds the rows of `count` chosen ids from position `first`, as locate_rows does. The caller expects to go on as far
// as `limit`.
embag_status choose_rows(const embag_table *table, window *listed, uint32_t first, uint32_t count, uint32_t limit,
                         row_pointer *rows);

// Writes `count` consecutive ids, in whole fours.
void count_from(uint32_t first, uint32_t count, int32_t *ids);

// Checks that the integers from position `first` to `limit` are at least `least` and below `end`.
embag_status check_ids(window *ids, uint32_t first, uint32_t limit, int32_t least, uint32_t end);

// One element of an array of integers that is being read in order.
int32_t integer_at(window *view, uint32_t position);

// Reads `count` floats, and refuses one that is NaN or infinite. There must be room for whole vectors.
embag_status read_finite(const embag_array *array, uint32_t first, uint32_t count, float *to);

// What embag_admit does, in storage.c.
embag_status admit_rows(embag_table *table, uint32_t first, uint32_t count);

// Reads `count` numbers of any type that embag_pack takes. There must be room for whole vectors.
void read_floats(const embag_array *values, uint32_t first, uint32_t count, float *to);

#endif
