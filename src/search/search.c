// The search of an index, loaded or remote.
//
// It takes the lists in their order of promise. By default it decides for itself when to stop: once the last two thirds
// of what it has scanned supplied next to none of the best rows, more lists are unlikely to.
#include "candidates.h"
#include "probes.h"
#include "select.h"

enum {
  SCANNED_AT_ONCE = 512,
  FLUSHED_TOGETHER = 24,
  STOPPING_SHARE = 25,  // the late lists may supply one in this many of the best rows
  MAX_ROUND_BYTES = 16 << 20,
};

// How far a search has come.
typedef struct {
  uint32_t lists;
  uint32_t position;    // in entries
  uint32_t next_check;  // the position at which it next asks whether to stop
} progress;

typedef struct {
  embag_index_search *job;
  candidates found;
  probe_order order;
  progress done;
  bool is_scanned[EMBAG_MAX_LISTS];
} search;

// A row is considered in the first of its two lists that is scanned, and passed over in the other.
static NOINLINE void scan_entries(search *state, uint32_t list) {
  _Alignas(16) float bounds[SCANNED_AT_ONCE];
  const embag_index_search *job = state->job;
  const embag_index *index = &job->index;
  const uint32_t width = index->space.width;
  candidates *found = &state->found;
  const query *asked = &found->asked;
  const estimator by =
      estimator_for(asked, asked->centroid_dots[list], index->squares[list], job->effort.margin, asked->length);
  const uint32_t size = index->sizes[list];
  for (uint32_t first = 0; first < size; first += SCANNED_AT_ONCE) {
    const uint32_t count = min_u32(size - first, SCANNED_AT_ONCE);
    const uint8_t *blocks = (const uint8_t *)block_at(blocks_of(index, list), width, first);
    bound_entries(asked, &by, blocks, divide_up(count, LANES), bounds);
    const float limit = found->best.threshold - job->bias_limit;
    for (uint32_t i = 0; i < count; i += LANES, blocks += block_bytes(width)) {
      const entry_block *block = (const entry_block *)blocks;
      for (uint32_t lanes = lanes_above(bounds + i, limit) & lanes_within(count - i); lanes; lanes &= lanes - 1) {
        const uint32_t lane = __builtin_ctz(lanes);
        if (state->is_scanned[block->other_lists[lane]]) continue;
        add_candidate(found, block->ids[lane], NULL, bounds[i + lane], (int32_t)state->done.position);
      }
    }
  }
}

// A fetched list has no entries, so all its rows are scored.
static NOINLINE void scan_fetched_rows(search *state, uint32_t list, uint32_t first_row) {
  const embag_index *index = &state->job->index;
  for (uint32_t i = 0; i < index->sizes[list]; i++) {
    const row_pointer row = stored_row(index->rows, first_row + i);
    const tag own = tag_of(row);
    const uint32_t other_list = own.lists[0] == list ? own.lists[1] : own.lists[0];
    if (state->job->has_copies && state->is_scanned[other_list]) continue;
    add_candidate(&state->found, own.id, row, __builtin_nanf(""), (int32_t)state->done.position);
  }
}

static NOINLINE void scan_all_rows(search *state) {
  const embag_table *rows = state->job->index.rows;
  for (uint32_t i = 0; i < rows->stored_rows; i++) {
    const row_pointer row = stored_row(rows, i);
    const int32_t id = tag_of(row).id;
    if (!state->job->has_gaps || row_of(rows, id) == row) add_candidate(&state->found, id, row, __builtin_nanf(""), 0);
  }
}

// Counts a list as scanned, and returns whether it is time to ask about stopping.
static bool advance(const embag_index_search *job, progress *done, uint32_t list) {
  const embag_effort *effort = &job->effort;
  done->lists++;
  done->position += min_u32(job->index.sizes[list], effort->list_entries);
  if (effort->scores_all) return false;
  if (effort->probes) return done->lists >= effort->probes;
  if (done->position < done->next_check) return false;
  done->next_check = done->position + done->position / 5;
  return true;
}

static bool has_enough(search *state) {
  candidates *found = &state->found;
  if (found->best.held < found->best.k) return false;
  if (state->job->effort.probes) return true;
  prune_hits(found);
  uint32_t from_lists = 0;
  uint32_t late = 0;
  for (uint32_t i = 0; i < found->hit_count; i++) {
    from_lists += found->hits[i].position != ON_SHORTLIST;
    late += found->hits[i].position > (int32_t)state->done.position / 3;
  }
  // Only rows from the lists count. But if the shortlist supplied nearly all, a few late rows should not prolong the
  // search.
  return late * STOPPING_SHARE <= max_u32(from_lists, found->best.k / 4);
}

// Asks the host for this list and those after it, up to the next place where the search may stop. So that rounds are
// few, they are at least half as many as it has scanned.
static COMPACT void pause(search *state, int32_t list) {
  embag_index_search *job = state->job;
  candidates *found = &state->found;
  const bool can_resume = job->k <= EMBAG_MAX_PROBED_K;
  progress ahead = state->done;
  uint32_t count = 0;
  uint64_t bytes = 0;
  for (; list != NO_LIST; list = next_list(&state->order)) {
    write_array(&job->wanted, count++, 1, &list);
    bytes += (uint64_t)job->index.sizes[list] * job->index.rows->row_bytes;
    const bool may_stop = advance(job, &ahead, list) && count >= state->done.lists / 2;
    if (may_stop || (can_resume && bytes >= MAX_ROUND_BYTES)) break;
  }
  job->wanted_count = count;
  prune_hits(found);
  job->saved.length = found->hit_count * sizeof(hit);
  write_array(&job->saved, 0, job->saved.length, found->hits);
}

static COMPACT void resume(search *state) {
  candidates *found = &state->found;
  const embag_array *resumed = &state->job->resumed;
  read_array(resumed, 0, resumed->length, found->hits);
  found->hit_count = resumed->length / sizeof(hit);
  for (uint32_t i = 0; i < found->hit_count; i++) offer(&found->best, found->hits[i].key);
  while (state->done.lists < state->job->scanned) {
    const int32_t list = next_list(&state->order);
    state->is_scanned[list] = true;
    advance(state->job, &state->done, list);
  }
}

// Returns whether the search is over, and has not just paused.
static bool scan_lists(search *state) {
  const embag_index_search *job = state->job;
  open_probe_order(&state->order, &state->found.asked);
  __builtin_memset(state->is_scanned, false, job->index.centroids->rows);
  state->done.next_check = job->effort.least_entries;
  if (is_present(&job->resumed)) resume(state);

  uint32_t fetched_rows = 0;
  for (int32_t list = next_list(&state->order); list != NO_LIST; list = next_list(&state->order)) {
    if (job->index.blocks) {
      scan_entries(state, list);
    } else if (state->done.lists < job->scanned + job->fetched) {
      scan_fetched_rows(state, list, fetched_rows);
      fetched_rows += job->index.sizes[list];
    } else {
      flush_candidates(&state->found);
      pause(state, list);
      return false;
    }
    state->is_scanned[list] = true;
    const bool may_stop = advance(job, &state->done, list);
    if (may_stop || state->found.count >= FLUSHED_TOGETHER) flush_candidates(&state->found);
    if (may_stop && has_enough(state)) break;
  }
  return true;
}

EXPORT("search") COMPACT embag_status embag_search_index(embag_index_search *job) {
  search state;
  uint64_t keys[EMBAG_MAX_RANKED];
  embag_status status = open_candidates(&state.found, job, keys);
  if (!status && job->k > 0) status = score_shortlist(&state.found);
  if (status || job->k == 0) return status;
  state.job = job;
  state.done = (progress){0};

  bool is_over = true;
  if (job->bias_limit > -__builtin_inff()) {
    if (job->effort.scores_all && job->index.blocks) {
      scan_all_rows(&state);
    } else {
      is_over = scan_lists(&state);
    }
  }
  job->scanned = state.done.lists;
  if (!is_over) return EMBAG_OK;

  flush_candidates(&state.found);
  ranking best = state.found.best;
  _Static_assert(sizeof state >= sizeof keys, "the search is done with, and gives room for sorting");
  close_ranking(&best, (uint64_t *)&state);
  return EMBAG_OK;
}
