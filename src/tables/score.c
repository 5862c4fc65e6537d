// Exact scores, of the very floats that unpacking gives.
#include "score.h"

#include "ranking.h"

enum { BLOCK_COLUMNS = 1024 };  // float32 sums drift, so longer rows are summed in blocks

// Between these, a sum of squares in float32 has lost nothing to overflow or underflow.
static const double LEAST_SQUARES = 0x1p-80;
static const double GREATEST_SQUARES = 0x1p100;

typedef struct {
  double dot;
  double squares;
} products;

// The least e with value < 2^e, for a normal double.
INLINE int32_t exponent_above(double value) {
  return (int32_t)(wasm_i64x2_extract_lane(wasm_f64x2_splat(value), 0) >> 52) - 1022;
}

NOINLINE embag_status read_query(const embag_array *given, scaled_query *query) {
  const uint32_t dim = given->length;
  float *values = query->values;
  read_array(given, 0, dim, values);
  const uint32_t finite = first_not_finite(values, dim);
  if (finite < dim) return fault(EMBAG_NOT_FINITE, given, finite);
  UNROLL for (uint32_t part = 0; part < 4; part++) wasm_v128_store(values + dim + 4 * part, wasm_f32x4_splat(0));

  double size = 0;
  double squares = 0;
  for (uint32_t i = 0; i < dim; i++) {
    size += __builtin_fabs((double)values[i]);
    squares += (double)values[i] * values[i];
  }
  query->exponent = size > 0 ? exponent_above(size) + 2 : 0;
  query->inverse_norm = size > 0 ? power_of_two(query->exponent) / __builtin_sqrt(squares) : 0;
  const double factor = power_of_two(-query->exponent);
  for (uint32_t i = 0; i < dim; i++) values[i] = (float)(values[i] * factor);
  return EMBAG_OK;
}

INLINE double total_of(const v128_t sums[2]) {
  return wasm_f32x4_extract_lane(sum_lanes(wasm_f32x4_add(sums[0], sums[1])), 0);
}

INLINE products multiply_row(uint32_t bits, bool with_squares, uint32_t dim, row_pointer row, const float *query) {
  const affine map = load_affine(bits, row, code_bytes(bits, dim));
  products total = {0, 0};
  for (uint32_t column = 0; column < dim;) {
    v128_t dots[2] = {0};
    v128_t squares[2] = {0};
    for (const uint32_t end = min_u32(column + BLOCK_COLUMNS, dim); column < end; column += GROUP) {
      v128_t values[4];
      decode_group(bits, row, column, map, values);
      if (column + GROUP > dim) {
        UNROLL for (uint32_t i = 0; i < 4; i++) values[i] =
            wasm_v128_and(values[i], prefix_mask(4 * (dim - column), i));
      }
      UNROLL for (uint32_t i = 0; i < 2; i++) {
        const v128_t a = values[i];
        const v128_t b = values[i + 2];
        const float *along = query + column + 4 * i;
        dots[i] = wasm_f32x4_add(dots[i],
                                 multiply_add(a, wasm_v128_load(along), wasm_f32x4_mul(b, wasm_v128_load(along + 8))));
        if (with_squares) squares[i] = wasm_f32x4_add(squares[i], multiply_add(a, a, wasm_f32x4_mul(b, b)));
      }
    }
    total.dot += total_of(dots);
    if (with_squares) total.squares += total_of(squares);
  }
  return total;
}

INLINE bool is_moderate(double squares) { return squares >= LEAST_SQUARES && squares <= GREATEST_SQUARES; }

// Without a query, only the squares mean anything.
static NOINLINE products multiply_with_squares(const embag_table *table, row_pointer row, const float *query) {
  float values[EMBAG_MAX_DIM + GROUP];
  const uint32_t dim = table->dim;
  if (!query) query = values;
  decode_rows(table, &row, 1, values, 0);
  products total = multiply_row(32, true, dim, (row_pointer)values, query);
  if (is_moderate(total.squares) || row == zero_row(table)) return total;

  total = (products){0, 0};
  for (uint32_t i = 0; i < dim; i++) {
    total.dot += (double)values[i] * query[i];
    total.squares += (double)values[i] * values[i];
  }
  return total;
}

INLINE void dot_rows_as(uint32_t bits, uint32_t dim, const float *query, const row_pointer *rows, uint32_t count,
                        float *scores) {
  for (uint32_t i = 0; i < count; i++) scores[i] = (float)multiply_row(bits, false, dim, rows[i], query).dot;
}

NOINLINE void score_rows(const embag_table *table, const scaled_query *query, const row_pointer *rows, uint32_t count,
                         bool cosine, float *scores) {
  if (!cosine) {
    BY_BITS(table->bits, dot_rows_as, table->dim, query->values, rows, count, scores);
    return;
  }
  for (uint32_t i = 0; i < count; i++) {
    const products total = multiply_with_squares(table, rows[i], query->values);
    const float value =
        total.squares > 0 ? (float)(total.dot * query->inverse_norm / __builtin_sqrt(total.squares)) : 0;
    // Rounding must not leave the domain of acos.
    scores[i] = value > 1 ? 1 : value < -1 ? -1 : value;
  }
}

NOINLINE void invert_norms(const embag_table *table, const row_pointer *rows, uint32_t count, float *inverses) {
  for (uint32_t i = 0; i < count; i++) {
    const double squares = multiply_with_squares(table, rows[i], NULL).squares;
    inverses[i] = is_moderate(squares) ? (float)(1 / __builtin_sqrt(squares)) : squares > 0 ? __builtin_nanf("") : 0;
  }
}

EXPORT("scores") COMPACT embag_status embag_scores(const embag_scoring *job) {
  scaled_query query;
  window ids;
  chosen_rows piece;
  float stage[PIECE_FLOATS + MAX_PIECE_ROWS];
  open_window(&ids, &job->lookup.ids);
  embag_status status = read_query(&job->query, &query);
  if (!status) status = check_lookup(&job->lookup, &ids, PIECE_FLOATS);
  if (status) return status;

  const embag_table *table = job->lookup.table;
  const uint32_t total = chosen_count(table, &job->lookup.ids);
  const uint32_t step = piece_rows(table->dim);
  const double factor = job->cosine ? 1 : power_of_two(query.exponent);
  uint32_t staged = 0;
  for (uint32_t first = 0; first < total; first += step) {
    const uint32_t count = min_u32(total - first, step);
    status = choose_rows(table, &ids, first, count, total, &piece);
    if (status) return status;
    score_rows(table, &query, piece.rows, count, job->cosine, stage + staged);
    for (const uint32_t end = staged + count; staged < end; staged++) stage[staged] = (float)(stage[staged] * factor);
    if (staged < PIECE_FLOATS && first + count < total) continue;
    write_array(&job->lookup.out, first + count - staged, staged, stage);
    staged = 0;
  }
  return EMBAG_OK;
}
