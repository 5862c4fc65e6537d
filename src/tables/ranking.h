// The best k of the scores offered.
#ifndef EMBAG_RANKING_H
#define EMBAG_RANKING_H

#include "rows.h"

// A key is an id and its score in 64 bits, such that the best is least.
typedef struct {
  uint64_t *keys;  // room for k. Once full, a heap with the worst key on top
  uint32_t k;
  uint32_t held;
  float threshold;   // no score below this can enter
  int32_t last_tie;  // nor can that very score with a greater id than this
  bool passes_on;    // whether the keys are only on their way to the host, unranked
  embag_results *results;
} ranking;

// Ones in each lane whose score cannot enter. NaN stands for a score that may be anything.
INLINE v128_t falls_short(ranking best, v128_t scores, v128_t ids) {
  const v128_t threshold = wasm_f32x4_splat(best.threshold);
  const v128_t loses_tie =
      wasm_v128_and(wasm_f32x4_eq(scores, threshold), wasm_i32x4_gt(ids, wasm_i32x4_splat(best.last_tie)));
  return wasm_v128_or(wasm_f32x4_lt(scores, threshold), loses_tie);
}

// A ranking of the best k of at most `total` ids, whose scores are 2^exponent too small. `keys` has room for
// EMBAG_MAX_RANKED.
ranking open_ranking(uint64_t *keys, uint32_t k, uint32_t total, int32_t exponent, embag_results *results);

uint64_t key_of(float score, uint32_t id);

// For a heap with the greatest key on top. sift_down puts `key` in place of the one at `at`.
void make_heap(uint64_t *keys, uint32_t count);
void sift_down(uint64_t *keys, uint32_t count, uint32_t at, uint64_t key);

// Each id is offered at most once, and only if k is above 0.
void offer(ranking *best, uint64_t key);

// Writes the results. `spare` has room for as many keys as are held.
void close_ranking(ranking *best, uint64_t *spare);

INLINE double power_of_two(int32_t exponent) {
  const union {
    int64_t bits;
    double value;
  } power = {(int64_t)(exponent + 1023) << 52};
  return power.value;
}

#endif
