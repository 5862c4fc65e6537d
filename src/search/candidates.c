#include "candidates.h"

#include "select.h"

enum { EMPTY_SLOT = -1, FIRST_SCORED = 32 };

// The slot that has an id, or else the empty one where it would go.
static int32_t *slot_of(candidates *all, int32_t id) {
  uint32_t at = (uint32_t)id * 0x9e3779b1U >> 16;
  while (all->slots[at & all->slot_mask] != id && all->slots[at & all->slot_mask] != EMPTY_SLOT) at++;
  return all->slots + (at & all->slot_mask);
}

INLINE bool is_excluded(candidates *all, int32_t id) { return *slot_of(all, id) != EMPTY_SLOT; }

INLINE uint32_t length_of(const embag_array *array) { return is_present(array) ? array->length : 0; }

embag_status open_candidates(candidates *all, embag_index_search *job, uint64_t *keys) {
  embag_status status = open_query(&all->asked, &job->index, &job->query);
  if (status) return status;
  all->job = job;
  // A damaged remote file may give one id many times.
  all->best = open_ranking(keys, job->k, max_u32(job->id_count, job->index.rows->stored_rows), 0, &job->results);
  all->count = all->hit_count = 0;

  const uint32_t excluded = length_of(&job->excluded);
  all->slot_mask = min_u32(UINT32_MAX >> __builtin_clz(4 * excluded + 1), ID_SET_SLOTS - 1);
  __builtin_memset(all->slots, EMPTY_SLOT, (all->slot_mask + 1) * sizeof(int32_t));
  window ids;
  open_window(&ids, &job->excluded);
  status = check_ids(&ids, 0, excluded, 0, job->id_count);
  for (uint32_t i = 0; !status && i < excluded; i++) *slot_of(all, integer_at(&ids, i)) = integer_at(&ids, i);
  return status;
}

INLINE void move_candidate(candidates *all, uint32_t from, uint32_t to) {
  all->ids[to] = all->ids[from];
  all->rows[to] = all->rows[from];
  all->bounds[to] = all->bounds[from];
  all->biases[to] = all->biases[from];
  all->positions[to] = all->positions[from];
}

static NOINLINE void drop_masked(candidates *all) {
  uint8_t mask[MAX_CANDIDATES];
  host_pick(&all->job->mask, all->ids, all->count, mask);
  uint32_t kept = 0;
  for (uint32_t i = 0; i < all->count; i++) {
    move_candidate(all, i, kept);
    kept += mask[i] != 0;
  }
  all->count = kept;
}

// Adds the biases to the bounds. A row whose bias is over the limit was on the shortlist, and must not enter twice.
static NOINLINE void read_biases(candidates *all) {
  host_pick(&all->job->bias, all->ids, all->count, all->biases);
  uint32_t kept = 0;
  for (uint32_t i = 0; i < all->count; i++) {
    all->bounds[i] += all->biases[i];
    move_candidate(all, i, kept);
    kept += all->positions[i] == ON_SHORTLIST || all->biases[i] <= all->job->bias_limit;
  }
  all->count = kept;
}

void prune_hits(candidates *all) {
  if (all->best.held < all->best.k) return;
  const uint64_t worst = all->best.keys[0];
  uint32_t kept = 0;
  for (uint32_t i = 0; i < all->hit_count; i++) {
    all->hits[kept] = all->hits[i];
    kept += all->hits[i].key <= worst;
  }
  // Only a damaged remote file can give one row so often that there are more.
  all->hit_count = min_u32(kept, all->best.k);
}

static NOINLINE void offer_candidate(candidates *all, uint32_t at, float score) {
  const uint64_t key = key_of(score, all->ids[at]);
  offer(&all->best, key);
  if (all->best.k > EMBAG_MAX_PROBED_K) return;
  all->hits[all->hit_count++] = (hit){key, all->positions[at]};
  if (all->hit_count == MAX_HITS) prune_hits(all);
}

// Scores the candidates at some places. Their rows are fetched together, so that the waits for memory overlap.
static NOINLINE void score_places(candidates *all, const uint16_t *places, uint32_t total) {
  row_pointer rows[MAX_SCORED];
  float scores[MAX_SCORED];
  const bool has_bias = is_present(&all->job->bias);
  for (uint32_t first = 0; first < total; first += MAX_SCORED, places += MAX_SCORED) {
    const uint32_t count = min_u32(total - first, MAX_SCORED);
    for (uint32_t i = 0; i < count; i++) {
      rows[i] = all->rows[places[i]] ? all->rows[places[i]] : row_of(all->job->index.rows, all->ids[places[i]]);
    }
    score_codes(&all->asked, rows, count, scores);
    for (uint32_t i = 0; i < count; i++) {
      const float score = has_bias ? scores[i] + all->biases[places[i]] : scores[i];
      if (!(score < all->best.threshold)) offer_candidate(all, places[i], score);
    }
  }
}

// Scores the candidates with a bound over the limit, and keeps those of the others that may still enter.
static NOINLINE void score_above(candidates *all, float limit) {
  uint16_t places[MAX_CANDIDATES];
  uint32_t count = 0;
  for (uint32_t i = 0; i < all->count; i++) {
    places[count] = i;
    // Written with negations, so that a bound of NaN is scored.
    const bool may_enter = !(all->bounds[i] <= limit) && !(all->bounds[i] < all->best.threshold);
    count += may_enter && !is_excluded(all, all->ids[i]);
  }
  score_places(all, places, count);

  const bool are_any_left = count < all->count && limit > -__builtin_inff();
  uint32_t kept = 0;
  for (uint32_t i = 0; are_any_left && i < all->count; i++) {
    move_candidate(all, i, kept);
    kept += all->bounds[i] <= limit && all->bounds[i] >= all->best.threshold;
  }
  all->count = kept;
}

// The most promising go first, since their scores may rule the others out.
NOINLINE void flush_candidates(candidates *all) {
  if (all->count > 0 && is_present(&all->job->mask)) drop_masked(all);
  if (all->count > 0 && is_present(&all->job->bias)) read_biases(all);
  for (uint32_t most = max_u32(FIRST_SCORED, 2 * (all->best.k - all->best.held)); all->count > 0; most *= 2) {
    score_above(all, limit_for(all->bounds, all->count, most));
  }
}

embag_status score_shortlist(candidates *all) {
  const embag_index_search *job = all->job;
  int32_t ids[MAX_CANDIDATES];
  const uint32_t total = length_of(&job->shortlist);
  for (uint32_t first = 0; first < total; first += MAX_CANDIDATES) {
    const uint32_t count = min_u32(total - first, MAX_CANDIDATES);
    read_array(&job->shortlist, first, count, ids);
    const embag_status status = pick_biases(&job->bias, ids, count, all->biases);
    if (status) return status;
    for (uint32_t i = 0; i < count; i++) {
      const row_pointer row =
          job->index.blocks ? row_of(job->index.rows, ids[i]) : stored_row(job->index.rows, first + i);
      if (row) add_candidate(all, ids[i], row, __builtin_nanf(""), ON_SHORTLIST);
    }
    flush_candidates(all);
  }
  return EMBAG_OK;
}
