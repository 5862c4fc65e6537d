// Rows on their way into a search's ranking: filtered by the call's rules, and scored if they might enter.
#ifndef EMBAG_CANDIDATES_H
#define EMBAG_CANDIDATES_H

#include "../tables/ranking.h"
#include "query.h"

enum {
  ON_SHORTLIST = -1,  // in place of a position
  MAX_CANDIDATES = 4096,
  MAX_HITS = EMBAG_MAX_PROBED_K * 5 / 4,
  ID_SET_SLOTS = 2 * EMBAG_MAX_EXCLUDED,
};

// A row that entered the ranking, and how many entries had been scanned before its list.
typedef struct {
  uint64_t key;
  int32_t position;
} hit;

typedef struct {
  const embag_index_search *job;
  query asked;
  ranking best;

  uint32_t count;
  int32_t ids[MAX_CANDIDATES];
  row_pointer rows[MAX_CANDIDATES];  // NULL where the id has not been looked up
  // Likely upper bounds on their scores, without the bias until that is read. NaN if there is none.
  float bounds[MAX_CANDIDATES + 4];
  float biases[MAX_CANDIDATES];
  int32_t positions[MAX_CANDIDATES];

  // A hash set of the excluded ids.
  uint32_t slot_mask;
  int32_t slots[ID_SET_SLOTS];

  // Every row that is in the ranking, and some that have left it. Only for a k up to EMBAG_MAX_PROBED_K.
  uint32_t hit_count;
  hit hits[MAX_HITS];
} candidates;

// Reads the query and the excluded ids. `keys` is for the ranking.
embag_status open_candidates(candidates *all, embag_index_search *job, uint64_t *keys);

// Filters and scores those that are waiting. The ranking then depends on which they were, but not on their order.
void flush_candidates(candidates *all);

INLINE void add_candidate(candidates *all, int32_t id, row_pointer row, float bound, int32_t position) {
  if (all->count == MAX_CANDIDATES) flush_candidates(all);
  all->ids[all->count] = id;
  all->rows[all->count] = row;
  all->bounds[all->count] = bound;
  all->positions[all->count++] = position;
}

embag_status score_shortlist(candidates *all);

// Forgets the hits that have left the ranking.
void prune_hits(candidates *all);

#endif
