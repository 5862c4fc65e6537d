// Where bags start and end, from lengths or offsets.
#ifndef EMBAG_BOUNDS_H
#define EMBAG_BOUNDS_H

#include "../arrays.h"
#include "embag.h"

enum { MAX_SLAB = 1024 };  // the most samples whose bounds are read at once

// A request's bags, as they are being read.
typedef struct {
  embag_bags *bags;
  embag_layout layout;  // that of the bags, or EMBAG_ONE_ID_EACH if their bounds say no more than that
  window bounds;
  window ids;
  window weights;
  uint32_t key_starts[EMBAG_MAX_KEYS + 1];  // the position of each key's first id, and then the number of ids
} request;

// Finds the keys. It checks all bounds if there are several keys, or if asked to; read_bounds checks a lone key's.
embag_status open_request(request *from, embag_bags *bags, bool checks_all);

// Checks up to MAX_SLAB bags from bag `first`, whose ids start at `start`.
// Bag i then runs from bounds[i] to bounds[i + 1].
embag_status read_bounds(request *from, uint32_t first, uint32_t count, uint32_t start, uint32_t *bounds);

#endif
