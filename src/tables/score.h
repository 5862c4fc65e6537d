// Scoring rows against a query: exactly in floats, or quickly in integers for an upper bound on the score.
#ifndef EMBAG_SCORE_H
#define EMBAG_SCORE_H

#include "pieces.h"

enum { BLOCK = 2048 };  // the most ids that are scored at once

// Some of a question's ids, and what is known of each. Kernels work on whole fours, so the lists have room for that.
//
// Main memory serves four distant sequences of rows far sooner than one. So the scans take their four rows at a time
// from the four quarters of `rows`, which must be followed by three more.
typedef struct {
  uint32_t count;
  _Alignas(16) int32_t ids[BLOCK + 4];
  float norms[BLOCK + 4];  // NaN where unknown
  float biases[BLOCK + 4];
  row_pointer rows[BLOCK + 4];
} block;

typedef struct {
  const embag_question *question;
  const embag_table *table;
  // The query is scaled by 2^−exponent, so that Σ |value| is at most 1/4 and no dot product can overflow. Scores stay
  // that much too small, unless they are restored: by two factors, since one may be beyond float32.
  int32_t exponent;
  float restorers[2];
  bool has_bias;
  bool finishes;  // whether a score is anything but that dot product
  float norm;     // of the scaled query
  window ids;
  _Alignas(16) float values[EMBAG_MAX_DIM + GROUP];  // zeros after the last
} scorer;

// Whether the ids are a caller's, in any order and perhaps repeated.
INLINE bool are_scattered(const embag_question *question) {
  return is_present(&question->ids) && question->listing == EMBAG_GIVEN_IDS;
}

// Whether the norms of the ids before position `end` are known.
INLINE bool has_norms(const embag_question *question, uint32_t end) {
  return is_present(&question->norms) &&
         question->norms.length >= (are_scattered(question) ? question->table->rows : end);
}

// Scores are restored if that is asked for, or if there is a bias.
embag_status open_scorer(scorer *by, const embag_question *question, bool restores);

// Fills in the ids, norms and biases of `count` of the question's ids from position `first`.
embag_status read_block(scorer *by, uint32_t first, uint32_t count, block *some);

// Reads an array that has an element for each id of the table, for a block that read_block has just filled. In
// the memory, it must be of floats.
void read_for_ids(const scorer *by, const embag_array *array, const block *some, void *to);

// What embag_norms gives.
void find_norms(const embag_table *table, const row_pointer *rows, uint32_t count, float *norms);

// Fills in the rows, and the norms that a cosine needs.
void locate_block(const scorer *by, block *some);

// Turns dot products, times a factor, into the scores of `count` ids from `at`. It keeps their order, so upper
// bounds stay upper bounds. `scores` may be `dots`.
void finish_scores(const scorer *by, const block *some, uint32_t at, uint32_t count, const float *dots, float factor,
                   float *scores);

// The exact scores of `count` ids from `at`.
void score_rows(const scorer *by, const block *some, uint32_t at, uint32_t count, float *scores);

enum { MAX_VECTOR_CODES = 64 };

// A query in integers, for one table.
//
//   bound   = scale · (unit · (Σ coefficient · word + lacking) + offset) + bias · query_sum
//             + |scale| · scale_margin + |bias| · bias_margin
typedef struct {
  int32_t lacking;
  float unit;
  float offset;
  float query_sum;
  float scale_margin;
  float bias_margin;
  _Alignas(16) int16_t coefficients[EMBAG_MAX_DIM + MAX_VECTOR_CODES];
} rounded_query;

// Rounds `dim` values, and leaves in `rest` what that lost. With `is_rest` they are such a rest themselves, and their
// bounds are corrections, to be added to those of the first rounding.
void round_query(const embag_table *table, const float *values, bool is_rest, rounded_query *rounded, float *rest);

// For each quantized row, a number that its exact dot product with the query does not exceed.
void find_upper_bounds(const embag_table *table, const rounded_query *query, const row_pointer *rows, uint32_t count,
                       float *upper_bounds);

#endif
