// Exact top-k. Every row gets a quick ceiling on its score, and only those that could displace the worst of the best so
// far are scored exactly.
#include "ranking.h"
#include "score.h"

enum {
  BLOCK = MAX_PIECE_ROWS,  // the rows that get their ceilings at once
  MOST_STRETCHES = 64,     // a stretch is blocks that are visited in order, so that the processor foresees them
  SPAN = 1 << 22,          // the ids that have marks at once. A longer table is searched a span at a time
};

// Finding every norm pays off only if the candidates are a fair share of the table.
static const uint32_t ROWS_PER_CANDIDATE = 8;
static const uint32_t SEARCHES_TO_FIND_NORMS = 8;
// Covers the float32 rounding of a norm and of a score.
static const float NORM_MARGIN = 1.0001F;

typedef struct {
  embag_search *job;
  const embag_table *table;
  const scaled_query *query;
  const rounded_query *rounded;  // NULL if blocks get exact scores at once, and no ceilings
  ranking best;
  bool ranks;  // whether `best` is a ranking, or only holds keys on their way to the host
  uint32_t span_start;
  uint32_t span_length;
  // A bit for each id of the span, set while it qualifies; or NULL if all do. With candidates, only their bits are set
  // and read, so the others need no clearing.
  uint8_t *marks;
  window *ids;
  chosen_rows *block;
} search;

static void pass_on_keys(search *state) {
  embag_unranked *out = &state->job->unranked;
  write_array(&out->keys, out->count, state->best.held, state->best.keys);
  out->count += state->best.held;
  state->best.held = 0;
}

// Considers row `i` of the block, whose score or ceiling is `estimate`.
static NOINLINE void consider(search *state, uint32_t i, float estimate) {
  const row_pointer *row = state->block->rows + i;
  const int32_t id = state->block->ids[i];
  if (estimate < state->best.threshold || *row == zero_row(state->table) || id == state->job->padding) return;
  if (state->marks) {
    uint8_t *byte = state->marks + (id - state->span_start) / 8;
    if (!(*byte >> id % 8 & 1)) return;
    // A candidate may come again.
    *byte &= ~(1U << id % 8);
  }

  float score = estimate;
  if (state->rounded) score_rows(state->table, state->query, row, 1, state->job->cosine, &score);
  if (state->ranks) {
    offer(&state->best, key_of(score, id));
    return;
  }
  if (state->best.held == state->best.k) pass_on_keys(state);
  state->best.keys[state->best.held++] = key_of(score, id);
}

static NOINLINE void search_block(search *state, uint32_t count) {
  _Alignas(16) float estimates[BLOCK];
  const chosen_rows *block = state->block;
  if (state->rounded) {
    find_ceilings(state->table, state->rounded, block->rows, count, estimates);
  } else {
    score_rows(state->table, state->query, block->rows, count, state->job->cosine, estimates);
  }
  if (state->rounded && state->job->cosine) {
    const float factor = (float)state->query->inverse_norm;
    const float *inverse_norms = state->job->inverse_norms;
    const int32_t *ids = block->ids;
    for (uint32_t i = 0; i < count; i++) estimates[i] *= inverse_norms[ids[i]] * factor;
  }

  for (uint32_t i = 0; i < count; i += 4) {
    // NaN is not below the threshold, so a row whose norm is of no use gets an exact score.
    const v128_t below = wasm_f32x4_lt(wasm_v128_load(estimates + i), wasm_v128_load32_splat(&state->best.threshold));
    for (uint32_t lanes = wasm_i32x4_bitmask(below) ^ 15U; lanes; lanes &= lanes - 1) {
      const uint32_t row = i + (uint32_t)__builtin_ctz(lanes);
      if (row < count) consider(state, row, estimates[row]);
    }
  }
}

// A step that visits every stretch once, spread by the golden ratio. In order, a table sorted worst first would send
// each of its rows through the heap.
static uint32_t scattering_step(uint32_t stretches) {
  for (uint32_t step = (uint32_t)(stretches * 0.618) + 1;; step++) {
    uint32_t divisor = step;
    for (uint32_t other = stretches; other;) {
      const uint32_t remainder = divisor % other;
      divisor = other;
      other = remainder;
    }
    if (divisor == 1) return step;
  }
}

// Whether a search of every row by dot product gains from choose_long_rows. Out of the cache, all rows are read
// anyway, so only those that take longer to score than to read are worth skipping.
INLINE bool skips_short_rows(const embag_search *job) {
  if (is_present(&job->candidates)) return false;
  return bytes_of(job->table) <= FAR_CACHE_BYTES || (has_codes(job->table->bits) && !job->table->mapping_offset);
}

// For each set of four lanes, the numbers of those in it, a byte each.
static const uint32_t LANES_IN[16] = {0,    0,      0x01,   0x0100,   0x02,   0x0200,   0x0201,   0x020100,
                                      0x03, 0x0300, 0x0301, 0x030100, 0x0302, 0x030200, 0x030201, 0x03020100};

// Fills the block with those of the BLOCK ids from `first` whose rows are long enough to reach the threshold, and
// counts them. No dot product exceeds ‖query‖ · ‖row‖, and trained rows differ widely in length.
static NOINLINE uint32_t choose_long_rows(const search *state, uint32_t first) {
  const embag_table *table = state->table;
  const float *inverse_norms = state->job->inverse_norms;
  const v128_t too_short = wasm_f32x4_splat(NORM_MARGIN / (state->best.threshold * (float)state->query->inverse_norm));
  int32_t *const ids = state->block->own_ids;
  int32_t *next = ids;
  for (uint32_t id = first; id < first + BLOCK; id += 4) {
    const uint32_t lanes = wasm_i32x4_bitmask(wasm_f32x4_gt(wasm_v128_load(inverse_norms + id), too_short)) ^ 15U;
    const v128_t offsets =
        wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(wasm_v128_load32_zero(LANES_IN + lanes)));
    wasm_v128_store(next, wasm_i32x4_add(offsets, wasm_u32x4_splat(id)));
    next += __builtin_popcount(lanes);
  }
  const uint32_t count = (uint32_t)(next - ids);
  state->block->ids = ids;
  locate_rows(table, ids, count, state->block->rows);
  if (bytes_of(table) <= FAR_CACHE_BYTES) return count;
  // Main memory streams a whole block faster than it serves scattered parts of one.
  const row_pointer end = stored_row(table, first + BLOCK);
  for (row_pointer at = stored_row(table, first); at < end; at += 2 * CACHE_LINE) {
    touch(at);
    touch(at + CACHE_LINE);
  }
  return count;
}

// Fills the block with those of `count` candidates from position `first` that lie in the span, and counts them.
static NOINLINE uint32_t choose_candidates_in_span(const search *state, uint32_t first, uint32_t count) {
  const int32_t *candidates = read_window(state->ids, first, count, first + count);
  chosen_rows *block = state->block;
  uint32_t kept = 0;
  for (uint32_t i = 0; i < count; i++) {
    block->own_ids[kept] = candidates[i];
    kept += candidates[i] - state->span_start < state->span_length;
  }
  block->ids = block->own_ids;
  locate_rows(state->table, block->ids, kept, block->rows);
  touch_rows(state->table, block->rows, kept);
  return kept;
}

static NOINLINE embag_status visit_block(search *state, uint32_t first, uint32_t count) {
  const embag_search *job = state->job;
  if (first + BLOCK <= job->known_norms && !job->cosine && state->best.threshold > 0 && skips_short_rows(job)) {
    count = choose_long_rows(state, first);
  } else if (is_present(&job->candidates) && state->span_length < state->table->rows) {
    count = choose_candidates_in_span(state, first, count);
  } else {
    const embag_status status = choose_rows(state->table, state->ids, first, count, first + count, state->block);
    if (status) return status;
  }
  search_block(state, count);
  return EMBAG_OK;
}

// Visits `total` chosen ids from position `start`.
static embag_status search_blocks(search *state, uint32_t start, uint32_t total) {
  const uint32_t length = BLOCK * divide_up(total + 1, BLOCK * MOST_STRETCHES);
  const uint32_t stretches = divide_up(total, length);
  const uint32_t step = scattering_step(stretches);
  for (uint32_t visited = 0, next = stretches - 1; visited < stretches; visited++, next = (next + step) % stretches) {
    const uint32_t end = min_u32((next + 1) * length, total);
    for (uint32_t first = next * length; first < end; first += BLOCK) {
      const embag_status status = visit_block(state, start + first, min_u32(end - first, BLOCK));
      if (status) return status;
    }
  }
  return EMBAG_OK;
}

// Checks the ids of an array, and sets or clears the marks of those in the span.
static COMPACT embag_status set_marks(const search *state, const embag_array *array, bool set) {
  window *view = state->ids;
  uint8_t *const marks = state->marks;
  const uint32_t start = state->span_start;
  const uint32_t length = state->span_length;
  open_window(view, array);
  for (uint32_t first = 0; is_present(array) && first < array->length; first += WINDOW) {
    fill_window(view, first, array->length);
    const uint32_t count = view->count;
    const embag_status status = check_ids(view, first, first + count, 0, state->table->rows);
    if (status) return status;
    for (uint32_t i = 0; i < count; i++) {
      const uint32_t at = view->elements[i] - start;
      if (at < length) marks[at / 8] = set ? marks[at / 8] | 1U << at % 8 : marks[at / 8] & ~(1U << at % 8);
    }
  }
  return EMBAG_OK;
}

static embag_status search_span(search *state) {
  const embag_search *job = state->job;
  const bool has_candidates = is_present(&job->candidates);
  if (state->marks && !has_candidates) __builtin_memset(state->marks, 0xff, divide_up(state->span_length, 8));
  embag_status status = set_marks(state, &job->candidates, true);
  if (!status) status = set_marks(state, &job->excluded, false);
  if (status || state->best.k == 0) return status;
  if (state->ids->array != &job->candidates) open_window(state->ids, &job->candidates);
  return has_candidates ? search_blocks(state, 0, job->candidates.length)
                        : search_blocks(state, state->span_start, state->span_length);
}

EXPORT("topK") COMPACT embag_status embag_top_k(embag_search *job) {
  scaled_query query;
  rounded_query rounded;
  uint64_t keys[EMBAG_MAX_RANKED];
  uint64_t spare_keys[EMBAG_MAX_RANKED];
  uint8_t marks[SPAN / 8];
  window ids;
  chosen_rows block;
  embag_status status = read_query(&job->query, &query);
  if (status) return status;

  const embag_table *table = job->table;
  const uint32_t total = chosen_count(table, &job->candidates);
  const uint32_t k = min_u32(job->k, total);
  search state = {
      .job = job,
      .table = table,
      .query = &query,
      .best = new_ranking(keys, min_u32(k, EMBAG_MAX_RANKED)),
      .ranks = k <= EMBAG_MAX_RANKED,
      .marks = is_present(&job->candidates) || is_present(&job->excluded) ? marks : NULL,
      .ids = &ids,
      .block = &block,
  };
  if (has_codes(table->bits) && k < total / 2 && state.ranks && (!job->cosine || job->known_norms == table->rows)) {
    round_query(table, &query, &rounded);
    state.rounded = &rounded;
  }
  job->unranked.keys.length = total;
  job->unranked.count = 0;
  job->unranked.exponent = job->cosine ? 0 : query.exponent;

  do {
    state.span_length = state.marks ? min_u32(table->rows - state.span_start, SPAN) : table->rows;
    status = search_span(&state);
    if (status) return status;
    state.span_start += state.span_length;
  } while (state.span_start < table->rows);

  if (state.ranks) {
    write_ranking(&state.best, spare_keys, job->unranked.exponent, &job->best);
  } else {
    pass_on_keys(&state);
  }
  return EMBAG_OK;
}

// A cosine needs every norm at once. A search by dot product only gains speed from them, so each finds a share.
EXPORT("findNorms") COMPACT embag_status embag_find_norms(embag_search *job) {
  const embag_table *table = job->table;
  const bool has_many = chosen_count(table, &job->candidates) >= table->rows / ROWS_PER_CANDIDATE;
  if (!(job->cosine ? has_codes(table->bits) && has_many : skips_short_rows(job))) return EMBAG_OK;

  chosen_rows block;
  const uint32_t wanted = job->cosine ? table->rows : job->known_norms + divide_up(table->rows, SEARCHES_TO_FIND_NORMS);
  while (job->known_norms < min_u32(wanted, table->rows)) {
    const uint32_t count = min_u32(table->rows - job->known_norms, BLOCK);
    consecutive_rows(table, job->known_norms, count, &block);
    invert_norms(table, block.rows, count, job->inverse_norms + job->known_norms);
    job->known_norms += count;
  }
  return EMBAG_OK;
}
