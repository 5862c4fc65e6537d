// Scoring rows against a query: exactly in floats, or quickly in integers for a ceiling on the score.
#ifndef EMBAG_SCORE_H
#define EMBAG_SCORE_H

#include "pieces.h"

// The query, scaled by a power of two so that Σ |value| is at most 1/4 and no score can overflow.
typedef struct {
  int32_t exponent;                                  // value · 2^exponent is what the caller gave
  double inverse_norm;                               // 0 for a zero query
  _Alignas(16) float values[EMBAG_MAX_DIM + GROUP];  // zeros after the last
} scaled_query;

embag_status read_query(const embag_array *given, scaled_query *query);

// The rows' dot products with the scaled query, or their cosines.
void score_rows(const embag_table *table, const scaled_query *query, const row_pointer *rows, uint32_t count,
                bool cosine, float *scores);

// 1 / ‖row‖ for each row; NaN where that is too large or small to be of use in float32, and 0 for zeros.
void invert_norms(const embag_table *table, const row_pointer *rows, uint32_t count, float *inverses);

enum { MAX_VECTOR_CODES = 64 };

// The query in integers, for one table.
//
//   ceiling = scale · (unit · Σ coefficient · word + offset) + bias · query_sum + |scale| · scale_margin
//             + |bias| · bias_margin
typedef struct {
  float unit;
  float offset;
  float query_sum;
  float scale_margin;
  float bias_margin;
  _Alignas(16) int16_t coefficients[EMBAG_MAX_DIM + MAX_VECTOR_CODES];
} rounded_query;

void round_query(const embag_table *table, const scaled_query *query, rounded_query *rounded);

// For each quantized row, a number that its dot product from score_rows does not exceed. Works on whole fours of rows.
void find_ceilings(const embag_table *table, const rounded_query *query, const row_pointer *rows, uint32_t count,
                   float *ceilings);

#endif
