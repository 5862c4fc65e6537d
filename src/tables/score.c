// Exact scores, of the very floats that unpacking gives.
#include "score.h"

#include "doubles.h"
#include "ranking.h"

enum { STRIP = 512 };  // float32 sums drift, so longer rows are summed in strips of this many columns

// Between these, a row's dot product in float32 has lost nothing to overflow or underflow.
static const double MIN_NORM = 0x1p-40;
static const double GREATEST_NORM = 0x1p50;

// The least e with value < 2^e, for a normal double.
INLINE int32_t exponent_above(double value) {
  return (int32_t)(wasm_i64x2_extract_lane(wasm_f64x2_splat(value), 0) >> 52) - 1022;
}

// Gives a query the order and the size that suit load_group.
static void fit_to_halves(float *values, uint32_t dim) {
  for (uint32_t column = 0; column < dim; column += 8) {
    const v128_t front = wasm_v128_load(values + column);
    const v128_t back = wasm_v128_load(values + column + 4);
    wasm_v128_store(values + column, wasm_i32x4_shuffle(front, back, 0, 2, 4, 6));
    wasm_v128_store(values + column + 4, wasm_i32x4_shuffle(front, back, 1, 3, 5, 7));
  }
  scale_floats(values, dim + 8, 0x1p112);
}

COMPACT embag_status open_scorer(scorer *by, const embag_question *question, bool restores) {
  const uint32_t dim = question->query.length;
  float *values = by->values;
  by->question = question;
  by->table = question->table;
  open_window(&by->ids, &question->ids);
  const embag_status status = read_finite(&question->query, 0, dim, values);
  if (status) return status;
  __builtin_memset(values + dim, 0, GROUP * sizeof(float));

  const double norm = norm_of(values, dim);
  // Σ |value| is at most √dim · norm.
  const int32_t exponent = norm > 0 ? exponent_above(norm * __builtin_sqrt(dim)) + 2 : 0;
  scale_floats(values, dim, power_of_two(-exponent));
  by->norm = (float)(norm * power_of_two(-exponent));
  if (by->table->bits == 16) fit_to_halves(values, dim);
  by->has_bias = is_present(&question->bias);
  by->finishes = restores || question->cosine || by->has_bias;
  by->exponent = by->finishes ? 0 : exponent;
  const int32_t restored = question->cosine ? 0 : exponent - by->exponent;
  by->restorers[0] = (float)power_of_two(restored / 2);
  by->restorers[1] = (float)power_of_two(restored - restored / 2);
  return EMBAG_OK;
}

NOINLINE void read_for_ids(const scorer *by, const embag_array *array, const block *some, void *to) {
  if (!is_present(&by->question->ids)) {
    read_array(array, some->ids[0], some->count, to);
  } else if (!array->data) {
    host_pick(array, some->ids, some->count, to);
  } else {
    for (uint32_t i = 0; i < some->count; i++) ((float *)to)[i] = ((const float *)array->data)[some->ids[i]];
  }
}

NOINLINE embag_status read_block(scorer *by, uint32_t first, uint32_t count, block *some) {
  const embag_question *question = by->question;
  some->count = count;
  if (is_present(&question->ids)) {
    const embag_status status = check_ids(&by->ids, first, first + count, 0, by->table->rows);
    if (status) return status;
    __builtin_memcpy(some->ids, read_window(&by->ids, first, count, first + count), count * sizeof(int32_t));
  } else {
    count_from(first, count, some->ids);
  }

  if (by->norm == 0 || !has_norms(question, first + count)) {
    // Beside a zero query, every row might as well be zeros. Bytes of all ones are NaN.
    __builtin_memset(some->norms, by->norm == 0 ? 0 : 0xff, count * sizeof(float));
  } else if (question->listing == EMBAG_LIVE_IDS) {
    read_array(&question->norms, first, count, some->norms);
  } else {
    read_for_ids(by, &question->norms, some, some->norms);
  }

  if (!by->has_bias) return EMBAG_OK;
  read_for_ids(by, &question->bias, some, some->biases);
  const uint32_t finite = first_not_finite(some->biases, count);
  return finite < count ? fault(EMBAG_NOT_FINITE, &question->bias, some->ids[finite]) : EMBAG_OK;
}

// Decodes a row, and gives its norm.
static NOINLINE double measure_row(const embag_table *table, const row_pointer *row, float *values) {
  decode_rows(table, row, 1, values, 0);
  return norm_of(values, table->dim);
}

NOINLINE void find_norms(const embag_table *table, const row_pointer *rows, uint32_t count, float *norms) {
  float values[EMBAG_MAX_DIM];
  for (uint32_t i = 0; i < count; i++) {
    const double norm = rows[i] == zero_row(table) ? 0 : measure_row(table, rows + i, values);
    norms[i] = norm == 0 || (norm >= MIN_NORM && norm <= GREATEST_NORM) ? (float)norm : __builtin_nanf("");
  }
}

NOINLINE void locate_block(const scorer *by, block *some) {
  const embag_question *question = by->question;
  const uint32_t count = some->count;
  locate_rows(by->table, some->ids, count, some->rows);
  if (are_scattered(question) && bytes_of(by->table) > NEAR_CACHE_BYTES) touch_rows(by->table, some->rows, count);
  if (question->cosine && !is_present(&question->norms)) find_norms(by->table, some->rows, count, some->norms);
}

// Adds a GROUP of one row's products to its sums. Past its last column the query is zeros, and the row is finite.
INLINE v128_t add_group(uint32_t bits, v128_t sums, row_pointer row, const decoder *by, const float *query,
                        uint32_t column) {
  v128_t values[4];
  load_group(bits, row, column, by, values);
  UNROLL for (uint32_t j = 0; j < 4; j++) values[j] = wasm_f32x4_mul(values[j], wasm_v128_load(query + column + 4 * j));
  return wasm_f32x4_add(sums,
                        wasm_f32x4_add(wasm_f32x4_add(values[0], values[1]), wasm_f32x4_add(values[2], values[3])));
}

// Float rows are multiplied sooner than they arrive, so they come from the four quarters at once.
INLINE void dot_rows_as(uint32_t bits, uint32_t dim, const float *query, const row_pointer *rows, uint32_t count,
                        float *dots) {
  const uint32_t ways = has_codes(bits) ? 1 : 4;
  const uint32_t gap = divide_up(count, ways);
  decoder by = new_decoder(bits);
  for (uint32_t i = 0; i < gap; i++) {
    row_pointer own[4];
    UNROLL for (uint32_t r = 0; r < ways; r++) own[r] = rows[i + r * gap];
    by.map = load_affine(bits, own[0], code_bytes(bits, dim));
    v128_t totals = wasm_f32x4_splat(0);
    uint32_t column = 0;
    do {
      v128_t sums[4] = {0};
      const uint32_t end = min_u32(column + STRIP, dim);
      do {
        UNROLL for (uint32_t r = 0; r < ways; r++) sums[r] = add_group(bits, sums[r], own[r], &by, query, column);
        column += GROUP;
      } while (column < end);
      totals = wasm_f32x4_add(totals, ways == 1 ? sum_lanes(sums[0]) : fold_each(wasm_f32x4_add, sums));
    } while (column < dim);
    UNROLL for (uint32_t r = 0; r < ways; r++) dots[i + r * gap] = ((__f32x4)totals)[r];
  }
}

NOINLINE void finish_scores(const scorer *by, const block *some, uint32_t at, uint32_t count, const float *dots,
                            float factor, float *scores) {
  const bool cosine = by->question->cosine;
  const bool has_bias = by->has_bias;
  const v128_t norm = wasm_f32x4_splat(by->norm);
  const v128_t restorers[2] = {wasm_f32x4_splat(by->restorers[0] * factor), wasm_f32x4_splat(by->restorers[1])};
  const v128_t one = opaque_splat(0x3f800000);
  const v128_t minus_one = wasm_f32x4_neg(one);
  for (uint32_t i = 0; i < count; i += 4) {
    v128_t four = wasm_f32x4_mul(wasm_f32x4_mul(wasm_v128_load(dots + i), restorers[0]), restorers[1]);
    if (cosine) {
      const v128_t lengths = wasm_f32x4_mul(wasm_v128_load(some->norms + at + i), norm);
      four = wasm_v128_andnot(wasm_f32x4_div(four, lengths), wasm_f32x4_eq(lengths, wasm_f32x4_splat(0)));
      // Rounding must not leave the domain of acos.
      four = wasm_f32x4_pmax(wasm_f32x4_pmin(four, one), minus_one);
    }
    wasm_v128_store(scores + i, has_bias ? wasm_f32x4_add(four, wasm_v128_load(some->biases + at + i)) : four);
  }
}

// The score of a row whose norm is too extreme for float32.
static COMPACT float extreme_cosine(const scorer *by, const block *some, uint32_t at) {
  float values[EMBAG_MAX_DIM];
  const double lengths = measure_row(by->table, some->rows + at, values) * by->norm;
  double dot = 0;
  for (uint32_t i = 0; i < by->table->dim; i++) dot += (double)values[i] * by->values[i];
  const double cosine = dot == 0 ? 0 : __builtin_wasm_max_f64(__builtin_wasm_min_f64(dot / lengths, 1), -1);
  return (float)cosine + (by->has_bias ? some->biases[at] : 0);
}

NOINLINE void score_rows(const scorer *by, const block *some, uint32_t at, uint32_t count, float *scores) {
  BY_BITS(by->table->bits, dot_rows_as, by->table->dim, by->values, some->rows + at, count, scores);
  if (by->finishes) finish_scores(by, some, at, count, scores, 1, scores);
  for (uint32_t i = 0; by->question->cosine && i < count; i++) {
    if (__builtin_isnan(some->norms[at + i])) scores[i] = extreme_cosine(by, some, at + i);
  }
}

EXPORT("scores") COMPACT embag_status embag_scores(const embag_scoring *job) {
  scorer by;
  block some;
  float scores[BLOCK + 4];
  const embag_question *question = &job->question;
  const uint32_t total = chosen_count(question->table, &question->ids);
  const uint32_t step = is_present(&question->ids) ? piece_rows(question->table->dim) : BLOCK;
  embag_status status = open_scorer(&by, question, true);
  // A caller's `out` is safe only once the blocks after the first are checked too.
  for (uint32_t first = step; !status && job->keeps_out && first < total; first += step) {
    status = read_block(&by, first, min_u32(total - first, step), &some);
  }
  for (uint32_t first = 0; !status && first < total; first += step) {
    status = read_block(&by, first, min_u32(total - first, step), &some);
    if (status) break;
    locate_block(&by, &some);
    score_rows(&by, &some, 0, some.count, scores);
    write_array(&job->out, first, some.count, scores);
  }
  return status;
}

EXPORT("norms") COMPACT embag_status embag_norms(const embag_measuring *job) {
  window ids;
  row_pointer rows[MAX_PIECE_ROWS + 4];
  float norms[MAX_PIECE_ROWS];
  open_window(&ids, &job->ids);
  const uint32_t total = job->out.length;
  for (uint32_t done = 0; done < total; done += MAX_PIECE_ROWS) {
    const uint32_t count = min_u32(total - done, MAX_PIECE_ROWS);
    const embag_status status = choose_rows(job->table, &ids, job->first + done, count, job->first + total, rows);
    if (status) return status;
    find_norms(job->table, rows, count, norms);
    write_array(&job->out, done, count, norms);
  }
  return EMBAG_OK;
}
