// A query, made ready both to score rows on their codes and to estimate scores from entries.
#ifndef EMBAG_QUERY_H
#define EMBAG_QUERY_H

#include "lists.h"

// The query's direction in 16-bit integers, in the order that the codes of one format leave their words.
typedef struct {
  int32_t lacking;  // what the flipped bits take from each sum
  _Alignas(16) int16_t values[EMBAG_MAX_INDEX_DIM + 64];
} coefficients;

typedef struct {
  const embag_index *index;
  float length;  // a score is this many times the dot product with `direction`
  _Alignas(16) float direction[EMBAG_MAX_INDEX_DIM];

  float step;  // of the integers
  float sum;   // of the direction, as they have it
  coefficients for_rows;
  coefficients for_centroids;
  float centroid_dots[EMBAG_MAX_LISTS];  // with the direction. NaN until they are needed

  // For each four columns, their sum under each of the 16 choices of signs, rounded to 0 to 15.
  float sum_step;
  v128_t signed_sums[EMBAG_MAX_INDEX_DIM / 4];
} query;

embag_status open_query(query *asked, const embag_index *index, const embag_array *values);

// Fills in `centroid_dots` for some lists.
void dot_centroids(query *asked, const uint16_t *lists, uint32_t count);

enum { MAX_SCORED = 64 };

// The scores of 1 to MAX_SCORED stored rows. A row's bits depend on no other. Both arrays have room for whole fours.
void score_codes(query *asked, row_pointer *rows, uint32_t count, float *scores);

// The biases of some ids, checked; or zeros.
embag_status pick_biases(const embag_array *bias, const int32_t *ids, uint32_t count, float *biases);

// What turns the entries around one centroid into likely upper bounds on their scores:
//
//   bound = scale · (per_sum · Σ signed sums + offset) + factor · along
typedef struct {
  float per_sum;
  float offset;
  float along;
} estimator;

// `margin` is in standard errors, and the bounds are for a query of this `length`.
estimator estimator_for(const query *asked, float centroid_dot, float centroid_square, float margin, float length);

// Writes a bound for each entry of some whole blocks.
void bound_entries(const query *asked, const estimator *by, const uint8_t *blocks, uint32_t block_count, float *bounds);

#endif
