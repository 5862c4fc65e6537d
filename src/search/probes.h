// The order in which a search takes the lists: by their centroid's score plus their reach.
//
// Centroids are ranked as rows are. All get a bound from their signs, and only the highest are scored on their codes,
// a few more whenever those run out.
#ifndef EMBAG_PROBES_H
#define EMBAG_PROBES_H

#include "query.h"

enum { NO_LIST = -1 };

typedef struct {
  query *asked;
  uint32_t most_scored;
  float limit;  // the lists with a bound above this have been scored
  uint32_t held;
  uint64_t heap[EMBAG_MAX_LISTS];  // the keys of those that are yet to be taken, with the best on top
  _Alignas(16) float bounds[EMBAG_MAX_LISTS];
  float peaks[EMBAG_MAX_LISTS / 4];  // the greatest of each four bounds, among which a limit is quicker to find
} probe_order;

void open_probe_order(probe_order *order, query *asked);

// The next list that has any entries, or NO_LIST.
int32_t next_list(probe_order *order);

#endif
