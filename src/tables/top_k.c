// Exact top-k. The worst of the best k so far is the threshold, and a row is scored exactly only if two upper bounds on
// its score both reach that:
//
// 1. ‖query‖ · ‖row‖, from the cached norms, for which the row is not even read (fill_block).
// 2. One from a quick scan of its codes with a query rounded to integers (search_block, and upper_bounds.c).
//
// Ids go through a block at a time. Blocks, and the parts of a block, are visited out of order: in order, a table
// sorted worst first would send every row through the heap.
#include "ranking.h"
#include "score.h"

enum {
  CACHED_BLOCK = 1024,  // for a table in the cache, where a fresher threshold gains more than longer reads do
  PART = 32,            // the ids of a block that are compared with the threshold together
  PART_STRIDE = 39,     // odd, so that its multiples visit each of a power of two of parts once
  MAX_CONTENDERS = 5,   // in a part. Scoring more than this exactly takes longer than a second scan of the part
  MAX_STRETCHES = 64,   // a stretch is some blocks that are visited in order, so that the processor prefetches them
  SPAN = 1 << 22,       // the ids that have marks at once. A longer table is searched a span at a time
};

// Covers the float32 rounding of a norm and of a score.
static const float NORM_MARGIN = 1.0001F;

typedef struct {
  embag_search *job;
  ranking best;
  bool uses_bounds;       // whether blocks are scanned for upper bounds first, or else scored exactly at once
  bool has_rounded_rest;  // whether rounded[1] is made
  uint32_t span_start;
  uint32_t span_length;
  // A bit for each id of the span, set while it qualifies; or NULL if all do. With candidates, only their bits are set
  // and read, so the others need no clearing.
  uint8_t *marks;
  scorer by;
  block some;
  rounded_query rounded[2];  // the query, and what rounding it lost
  float rest[EMBAG_MAX_DIM + MAX_VECTOR_CODES];
} search;

INLINE bool cannot_enter(const search *state, float score, int32_t id) {
  return score < state->best.threshold || (score == state->best.threshold && id > state->best.last_tie);
}

// Considers the id at a place in the block, given its score or an upper bound on that.
static NOINLINE void consider(search *state, uint32_t at, float estimate) {
  const int32_t id = state->some.ids[at];
  const bool is_pruned = state->some.rows[at] == zero_row(state->by.table);
  if (cannot_enter(state, estimate, id) || is_pruned || id == state->job->padding) return;
  if (state->marks) {
    uint8_t *byte = state->marks + (id - state->span_start) / 8;
    if (!(*byte >> id % 8 & 1)) return;
    // A candidate may come again.
    *byte &= ~(1U << id % 8);
  }

  float score[4] = {estimate};
  if (state->uses_bounds) score_rows(&state->by, &state->some, at, 1, score);
  if (!cannot_enter(state, *score, id)) offer(&state->best, key_of(*score, id));
}

// A bit for each estimate of a part that is not below the threshold. NaN stands for any score, so it has one.
INLINE uint32_t find_contenders(const float *estimates, float threshold) {
  v128_t below[PART / 4];
  UNROLL for (uint32_t i = 0; i < PART / 4; i++) {
    below[i] = wasm_f32x4_lt(wasm_v128_load(estimates + 4 * i), wasm_f32x4_splat(threshold));
  }
  UNROLL for (uint32_t i = 0; i < PART / 8; i++) below[i] = wasm_i16x8_narrow_i32x4(below[2 * i], below[2 * i + 1]);
  UNROLL for (uint32_t i = 0; i < PART / 16; i++) below[i] = wasm_i8x16_narrow_i16x8(below[2 * i], below[2 * i + 1]);
  return ~(wasm_i8x16_bitmask(below[0]) | wasm_i8x16_bitmask(below[1]) << 16);
}

// If the query has one large column, or all rows share a direction, rounding the query loses more than the rows differ
// by. A second scan, for what the rounding lost, then makes the bounds about a hundred times tighter.
static NOINLINE void tighten_bounds(search *state, uint32_t at, uint32_t count, const float *dots, float *estimates) {
  const embag_table *table = state->by.table;
  if (!state->has_rounded_rest) round_query(table, state->rest, true, &state->rounded[1], state->rest);
  state->has_rounded_rest = true;
  float corrections[PART];
  find_upper_bounds(table, &state->rounded[1], state->some.rows + at, count, corrections);
  for (uint32_t i = 0; i < count; i += 4) {
    wasm_v128_store(estimates + i, wasm_f32x4_add(wasm_v128_load(dots + i), wasm_v128_load(corrections + i)));
  }
  if (state->by.finishes) finish_scores(&state->by, &state->some, at, count, estimates, 1, estimates);
}

static NOINLINE void search_block(search *state) {
  _Alignas(16) float dots[BLOCK];
  _Alignas(16) float finished[BLOCK];
  const block *some = &state->some;
  const bool finishes = state->uses_bounds && state->by.finishes;
  float *const estimates = finishes ? finished : dots;
  if (state->uses_bounds) {
    find_upper_bounds(state->by.table, state->rounded, some->rows, some->count, dots);
  } else {
    score_rows(&state->by, some, 0, some->count, dots);
  }
  if (finishes) finish_scores(&state->by, some, 0, some->count, dots, 1, finished);

  const uint32_t parts = some->count <= CACHED_BLOCK ? CACHED_BLOCK / PART : BLOCK / PART;
  for (uint32_t turn = 0; turn < parts; turn++) {
    const uint32_t at = (turn * PART_STRIDE & (parts - 1)) * PART;
    if (at >= some->count) continue;
    const uint32_t count = min_u32(some->count - at, PART);
    const float threshold = state->best.threshold;
    uint32_t contenders = find_contenders(estimates + at, threshold) & UINT32_MAX >> (PART - count);
    const bool can_tighten = state->uses_bounds && threshold > -__builtin_inff();
    if (can_tighten && __builtin_popcount(contenders) > MAX_CONTENDERS) {
      tighten_bounds(state, at, count, dots + at, estimates + at);
      contenders &= find_contenders(estimates + at, threshold);
    }
    for (; contenders; contenders &= contenders - 1) {
      const uint32_t place = at + (uint32_t)__builtin_ctz(contenders);
      consider(state, place, estimates[place]);
    }
  }
}

// For each set of four lanes, the bytes of those in it: a swizzle that moves them to the front.
enum { A = 0x03020100, B = 0x07060504, C = 0x0b0a0908, D = 0x0f0e0d0c };
static const uint32_t LANE_ORDERS[16][4] = {{0}, {A},    {B},    {A, B},    {C},    {A, C},    {B, C},    {A, B, C},
                                            {D}, {A, D}, {B, D}, {A, B, D}, {C, D}, {A, C, D}, {B, C, D}, {A, B, C, D}};

// Rules out the block's ids that are masked or outside the span, by making them negative.
static NOINLINE void rule_out_ids(search *state) {
  uint8_t mask[BLOCK + 4];
  block *some = &state->some;
  const uint32_t count = some->count;
  if (is_present(&state->job->mask)) {
    read_for_ids(&state->by, &state->job->mask, some, mask);
  } else {
    __builtin_memset(mask, 1, count);
  }
  const v128_t start = wasm_u32x4_splat(state->span_start);
  const v128_t last = wasm_u32x4_splat(state->span_start + state->span_length - 1);
  for (uint32_t i = 0; i < count; i += 4) {
    const v128_t ids = wasm_v128_load(some->ids + i);
    const v128_t zeros = wasm_i8x16_eq(wasm_v128_load32_zero(mask + i), wasm_i8x16_splat(0));
    const v128_t is_masked = wasm_i32x4_extend_low_i16x8(wasm_i16x8_extend_low_i8x16(zeros));
    const v128_t is_outside = wasm_v128_or(wasm_i32x4_lt(ids, start), wasm_i32x4_gt(ids, last));
    wasm_v128_store(some->ids + i, wasm_v128_or(ids, wasm_v128_or(is_masked, is_outside)));
  }
}

// Drops the ids that were ruled out, and those of rows too short to reach the threshold. Trained rows differ widely in
// length, so those are often most of the block.
static NOINLINE void thin_block(search *state) {
  _Alignas(16) float finished[BLOCK];
  block *some = &state->some;
  const uint32_t count = some->count;
  const bool finishes = state->by.finishes;
  const float length = state->by.norm * NORM_MARGIN;
  if (finishes) finish_scores(&state->by, some, 0, count, some->norms, length, finished);
  const float *upper_bounds = finishes ? finished : some->norms;
  const v128_t factor = wasm_f32x4_splat(finishes ? 1 : length);

  const ranking best = state->best;
  wasm_v128_store(some->ids + count, wasm_i32x4_splat(-1));
  uint32_t kept = 0;
  for (uint32_t i = 0; i < count; i += 4) {
    const v128_t ids = wasm_v128_load(some->ids + i);
    const v128_t upper_bound = wasm_f32x4_mul(wasm_v128_load(upper_bounds + i), factor);
    const uint32_t lanes = wasm_i32x4_bitmask(wasm_v128_or(falls_short(best, upper_bound, ids), ids)) ^ 15;
    const v128_t order = wasm_v128_load(LANE_ORDERS + lanes);
    wasm_v128_store(some->ids + kept, wasm_i8x16_swizzle(ids, order));
    if (finishes) {
      wasm_v128_store(some->norms + kept, wasm_i8x16_swizzle(wasm_v128_load(some->norms + i), order));
      wasm_v128_store(some->biases + kept, wasm_i8x16_swizzle(wasm_v128_load(some->biases + i), order));
    }
    kept += __builtin_popcount(lanes);
  }
  some->count = kept;
}

// read_block, rule_out_ids and thin_block in one, for the commonest search: of every id, by dot product.
static NOINLINE embag_status choose_long_rows(search *state, uint32_t first, uint32_t count) {
  uint8_t mask[BLOCK];
  block *some = &state->some;
  const embag_question *question = &state->job->question;
  const bool has_mask = is_present(&state->job->mask);
  const bool has_bias = is_present(&question->bias);
  if (has_mask) host_read(&state->job->mask, first, count, mask);
  if (has_bias) host_read(&question->bias, first, count, some->biases);
  if (!question->norms.data) host_read(&question->norms, first, count, some->norms);
  const float *norms = question->norms.data ? (const float *)question->norms.data + first : some->norms;

  const v128_t length = wasm_f32x4_splat(state->by.restorers[0] * (state->by.norm * NORM_MARGIN));
  const v128_t restorer = wasm_f32x4_splat(state->by.restorers[1]);
  const v128_t threshold = wasm_f32x4_splat(state->best.threshold);
  const v128_t four = opaque_splat(4);
  v128_t ids = wasm_i32x4_add(wasm_u32x4_splat(first), wasm_i32x4_make(0, 1, 2, 3));
  v128_t not_finite_biases = wasm_f32x4_splat(0);
  uint32_t kept = 0;
  for (uint32_t i = 0; i < count; i += 4, ids = wasm_i32x4_add(ids, four)) {
    v128_t upper_bound = wasm_f32x4_mul(wasm_v128_load(norms + i), length);
    v128_t bias = upper_bound;
    if (has_bias) {
      bias = wasm_v128_load(some->biases + i);
      // x − x is 0, unless x is NaN or infinite.
      not_finite_biases = wasm_v128_or(not_finite_biases, wasm_f32x4_sub(bias, bias));
      upper_bound = multiply_add(upper_bound, restorer, bias);
    }
    uint32_t lanes = wasm_i32x4_bitmask(wasm_f32x4_lt(upper_bound, threshold)) ^ 15;
    if (has_mask) lanes &= ~wasm_i8x16_bitmask(wasm_i8x16_eq(wasm_v128_load32_zero(mask + i), wasm_i8x16_splat(0)));
    const v128_t order = wasm_v128_load(LANE_ORDERS + lanes);
    wasm_v128_store(some->ids + kept, wasm_i8x16_swizzle(ids, order));
    if (has_bias) wasm_v128_store(some->biases + kept, wasm_i8x16_swizzle(bias, order));
    kept += __builtin_popcount(lanes);
  }
  // For 8-bit rows and short rows of floats, main memory streams a whole block sooner than it serves a scattered third.
  const embag_table *table = question->table;
  const bool is_cheap_to_score = table->bits == 8 || (table->bits == 32 && table->dim <= 128);
  const bool is_streamed = is_cheap_to_score && bytes_of(table) > 4 * FAR_CACHE_BYTES;
  if (is_streamed && !has_mask && !has_bias && kept > count / 3) {
    count_from(first, count, some->ids);
    kept = count;
  }
  some->count = kept;
  // After a failure the caller goes through read_block, which names the faulty bias.
  return wasm_v128_any_true(not_finite_biases) ? EMBAG_NOT_FINITE : EMBAG_OK;
}

// choose_long_rows keeps every row that ties with the threshold. Without a bias that is many rows only if it is 0.
INLINE bool may_choose_long_rows(const search *state, uint32_t first, uint32_t count) {
  const embag_question *question = &state->job->question;
  const bool is_common = !question->cosine && !is_present(&question->ids);
  if (!is_common || !has_norms(question, first + count) || count % 4) return false;
  if (is_present(&question->bias)) return state->by.norm > 0;
  return !state->by.finishes && state->best.threshold > 0;
}

// Whether thin_block may find rows to drop by their norms.
INLINE bool norms_may_rule_out(const search *state) {
  const embag_question *question = &state->job->question;
  // For a query of zeros, read_block gives every row a norm of 0.
  if (!is_present(&question->norms)) return state->by.norm == 0;
  if (!question->cosine || is_present(&question->bias)) return true;
  // Cosine ignores length, so norms can rule out only all-zero rows. Check for those if the table is pruned or a score
  // of 0 could still qualify.
  return question->table->mapping_offset || state->best.threshold <= 0;
}

static embag_status fill_block(search *state, uint32_t first, uint32_t count) {
  const embag_question *question = &state->job->question;
  if (may_choose_long_rows(state, first, count) && choose_long_rows(state, first, count) == EMBAG_OK) return EMBAG_OK;
  const bool may_leave_span = is_present(&question->ids) && state->span_length < state->by.table->rows;
  const bool rules_out = is_present(&state->job->mask) || may_leave_span;
  const embag_status status = read_block(&state->by, first, count, &state->some);
  if (status) return status;
  if (rules_out) rule_out_ids(state);
  if (rules_out || norms_may_rule_out(state)) thin_block(state);
  return EMBAG_OK;
}

static uint32_t greatest_common_divisor(uint32_t a, uint32_t b) {
  while (b) {
    const uint32_t remainder = a % b;
    a = b;
    b = remainder;
  }
  return a;
}

// A step with no factor in common with their number visits every stretch once. The golden ratio spreads the visits.
static uint32_t scattering_step(uint32_t stretches) {
  uint32_t step = (uint32_t)(stretches * 0.618) + 1;
  while (greatest_common_divisor(step, stretches) != 1) step++;
  return step;
}

// Visits `total` of the question's ids from position `start`.
static embag_status search_blocks(search *state, uint32_t start, uint32_t total) {
  const embag_table *table = state->by.table;
  uint32_t size = bytes_of(table) > FAR_CACHE_BYTES ? BLOCK : CACHED_BLOCK;
  if (are_scattered(&state->job->question)) size = piece_rows(table->dim);
  const uint32_t length = size * divide_up(total + 1, size * MAX_STRETCHES);
  const uint32_t stretches = divide_up(total, length);
  const uint32_t step = scattering_step(stretches);
  for (uint32_t visited = 0, next = stretches - 1; visited < stretches; visited++, next = (next + step) % stretches) {
    const uint32_t end = min_u32((next + 1) * length, total);
    for (uint32_t first = next * length; first < end; first += size) {
      const embag_status status = fill_block(state, start + first, min_u32(end - first, size));
      if (status) return status;
      locate_block(&state->by, &state->some);
      search_block(state);
    }
  }
  return EMBAG_OK;
}

// Checks the ids of an array, and sets or clears the marks of those in the span.
static COMPACT embag_status set_marks(search *state, const embag_array *array, bool set) {
  window *view = &state->by.ids;
  uint8_t *const marks = state->marks;
  const uint32_t start = state->span_start;
  const uint32_t length = state->span_length;
  open_window(view, array);
  for (uint32_t first = 0; is_present(array) && first < array->length; first += WINDOW) {
    const uint32_t count = min_u32(array->length - first, WINDOW);
    const int32_t *ids = read_window(view, first, count, array->length);
    const embag_status status = check_ids(view, first, first + count, 0, state->by.table->rows);
    if (status) return status;
    for (uint32_t i = 0; i < count; i++) {
      const uint32_t at = ids[i] - start;
      if (at < length) marks[at / 8] = set ? marks[at / 8] | 1U << at % 8 : marks[at / 8] & ~(1U << at % 8);
    }
  }
  return EMBAG_OK;
}

static embag_status mark_span(search *state) {
  const embag_question *question = &state->job->question;
  if (!are_scattered(question)) __builtin_memset(state->marks, 0xff, divide_up(state->span_length, 8));
  const embag_status status = are_scattered(question) ? set_marks(state, &question->ids, true) : EMBAG_OK;
  return status ? status : set_marks(state, &state->job->excluded, false);
}

static embag_status search_span(search *state) {
  const embag_search *job = state->job;
  const embag_array *ids = &job->question.ids;
  const embag_status status = state->marks ? mark_span(state) : EMBAG_OK;
  if (status || state->best.k == 0) return status;
  open_window(&state->by.ids, ids);
  return is_present(ids) ? search_blocks(state, 0, ids->length)
                         : search_blocks(state, state->span_start, state->span_length);
}

EXPORT("topK") COMPACT embag_status embag_top_k(embag_search *job) {
  search state;
  uint64_t keys[EMBAG_MAX_RANKED];
  uint64_t marks[SPAN / 64];
  const embag_table *table = job->question.table;
  embag_status status = open_scorer(&state.by, &job->question, job->least_score > -__builtin_inff());
  if (status) return status;

  const uint32_t total = chosen_count(table, &job->question.ids);
  const uint32_t k = min_u32(job->k, total);
  state.job = job;
  state.best = open_ranking(keys, k, total, state.by.exponent, &job->results);
  state.best.threshold = job->least_score;
  state.best.last_tie = job->takes_least ? INT32_MAX : -1;
  state.marks = are_scattered(&job->question) || is_present(&job->excluded) ? (uint8_t *)marks : NULL;
  // Upper bounds are of use only if most rows will fall short.
  const bool few_enter = (k < total / 2 && k <= EMBAG_MAX_RANKED) || job->least_score > -__builtin_inff();
  state.uses_bounds = has_codes(table->bits) && few_enter;
  state.has_rounded_rest = false;
  if (state.uses_bounds) round_query(table, state.by.values, false, state.rounded, state.rest);

  state.span_start = 0;
  do {
    state.span_length = state.marks ? min_u32(table->rows - state.span_start, SPAN) : table->rows;
    status = search_span(&state);
    if (status) return status;
    state.span_start += state.span_length;
  } while (state.span_start < table->rows);

  _Static_assert(sizeof marks >= sizeof keys, "the marks are done with, and give room for sorting");
  close_ranking(&state.best, marks);
  return EMBAG_OK;
}
