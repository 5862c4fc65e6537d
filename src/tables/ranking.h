// The best k of the scores offered.
#ifndef EMBAG_RANKING_H
#define EMBAG_RANKING_H

#include "rows.h"

// A key is an id and its score in 64 bits, such that the best is least.
typedef struct {
  uint64_t *keys;  // room for k. Once full, a heap with the worst key on top
  uint32_t k;
  uint32_t held;
  float threshold;  // no score below this can enter
} ranking;

INLINE ranking new_ranking(uint64_t *keys, uint32_t k) {
  return (ranking){.keys = keys, .k = k, .threshold = -__builtin_inff()};
}

uint64_t key_of(float score, uint32_t id);

// Each id is offered at most once, and only if k is above 0.
void offer(ranking *best, uint64_t key);

// Sorts the keys, and gives their ids and their scores times 2^exponent. `spare` has room for as many keys.
void write_ranking(const ranking *best, uint64_t *spare, int32_t exponent, embag_best *out);

INLINE double power_of_two(int32_t exponent) {
  const union {
    int64_t bits;
    double value;
  } power = {(int64_t)(exponent + 1023) << 52};
  return power.value;
}

#endif
