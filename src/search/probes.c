#include "probes.h"

#include <float.h>

#include "../tables/ranking.h"
#include "select.h"

enum { FIRST_SCORED = 96 };

static const float CENTROID_MARGIN = 1;

void open_probe_order(probe_order *order, query *asked) {
  const embag_index *index = asked->index;
  const uint32_t width = index->space.width;
  const uint32_t count = index->centroids->rows;
  const estimator by = estimator_for(asked, dot(asked->direction, index->mean, width),
                                     dot(index->mean, index->mean, width), CENTROID_MARGIN, 1);
  bound_entries(asked, &by, index->centroid_blocks, divide_up(count, LANES), order->bounds);
  // Every list must come in the end, so no bound may be NaN or infinite.
  const v128_t greatest = wasm_f32x4_splat(FLT_MAX);
  const v128_t least = wasm_f32x4_splat(-FLT_MAX);
  // The last block is padded with a real bound, since one far from the others would slow the bisection.
  for (uint32_t i = count; i % LANES; i++) order->bounds[i] = order->bounds[count - 1];
  for (uint32_t i = 0; i < count; i += LANES) {
    v128_t peaks = least;
    UNROLL for (uint32_t part = 0; part < 4; part++) {
      const uint32_t at = i + 4 * part;
      const v128_t sums = wasm_f32x4_add(wasm_v128_load(order->bounds + at), wasm_v128_load(index->reaches + at));
      const v128_t bounds = wasm_f32x4_pmax(least, wasm_f32x4_pmin(greatest, sums));
      wasm_v128_store(order->bounds + at, bounds);
      peaks = wasm_f32x4_pmax(peaks, bounds);
    }
    wasm_v128_store(order->peaks + i / 4, peaks);
  }
  order->asked = asked;
  order->most_scored = FIRST_SCORED / 2;
  order->limit = __builtin_inff();
  order->held = 0;
}

// The heap has the greatest on top, so it holds the complements of a ranking's keys.
static NOINLINE void score_more(probe_order *order) {
  uint16_t lists[EMBAG_MAX_LISTS];
  query *asked = order->asked;
  const embag_index *index = asked->index;
  const uint32_t total = index->centroids->rows;
  order->most_scored *= 2;
  const float limit =
      __builtin_wasm_min_f32(limit_for(order->peaks, 4 * divide_up(total, LANES), order->most_scored), order->limit);
  uint32_t count = 0;
  for (uint32_t i = 0; i < total; i += LANES) {
    for (uint32_t lanes = lanes_above(order->bounds + i, limit) & lanes_within(total - i); lanes; lanes &= lanes - 1) {
      const uint32_t list = i + __builtin_ctz(lanes);
      if (order->bounds[list] <= order->limit && index->sizes[list] > 0) lists[count++] = list;
    }
  }
  order->limit = limit;
  dot_centroids(asked, lists, count);
  for (uint32_t i = 0; i < count; i++) {
    order->heap[order->held++] = ~key_of(asked->centroid_dots[lists[i]] + index->reaches[lists[i]], lists[i]);
  }
  make_heap(order->heap, order->held);
}

NOINLINE int32_t next_list(probe_order *order) {
  uint64_t *heap = order->heap;
  // A list that is not scored yet might beat any that is below the limit.
  while (order->limit > -__builtin_inff()) {
    const bool best_beats_limit = order->held > 0 && ~heap[0] <= key_of(order->limit, 0);
    if (best_beats_limit) break;
    score_more(order);
  }
  if (order->held == 0) return NO_LIST;
  const int32_t list = (int32_t)~heap[0];
  order->held--;
  sift_down(heap, order->held, 0, heap[order->held]);
  return list;
}
