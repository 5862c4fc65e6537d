#include "ranking.h"

// Inverts all but the sign of a float that is not negative. Unsigned order is then that of falling scores, and doing it
// again gives the float back.
INLINE v128_t toggle_order(v128_t v) {
  return wasm_v128_xor(v, wasm_u32x4_shr(wasm_v128_not(wasm_i32x4_shr(v, 31)), 1));
}

uint64_t key_of(float score, uint32_t id) {
  // Adding zero turns −0 into +0, so that the two tie.
  return (uint64_t)wasm_u32x4_extract_lane(toggle_order(wasm_f32x4_splat(score + 0.0F)), 0) << 32 | id;
}

INLINE float score_of(uint64_t key) { return wasm_f32x4_extract_lane(toggle_order(wasm_u32x4_splat(key >> 32)), 0); }

void sift_down(uint64_t *keys, uint32_t count, uint32_t at, uint64_t key) {
  for (uint32_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
    child += child + 1 < count && keys[child + 1] > keys[child];
    if (keys[child] < key) break;
    keys[at] = keys[child];
  }
  keys[at] = key;
}

void make_heap(uint64_t *keys, uint32_t count) {
  for (uint32_t at = count / 2; at-- > 0;) sift_down(keys, count, at, keys[at]);
}

ranking open_ranking(uint64_t *keys, uint32_t k, uint32_t total, int32_t exponent, embag_results *results) {
  results->unranked.length = total;
  results->unranked_count = 0;
  results->exponent = exponent;
  return (ranking){keys, min_u32(k, EMBAG_MAX_RANKED), 0, -__builtin_inff(), INT32_MAX, k > EMBAG_MAX_RANKED, results};
}

static COMPACT void pass_on_keys(ranking *best) {
  write_array(&best->results->unranked, best->results->unranked_count, best->held, best->keys);
  best->results->unranked_count += best->held;
  best->held = 0;
}

NOINLINE void offer(ranking *best, uint64_t key) {
  uint64_t *keys = best->keys;
  const uint32_t k = best->k;
  if (best->held == k) {
    if (key > keys[0]) return;
    sift_down(keys, k, 0, key);
  } else {
    keys[best->held++] = key;
    if (best->held < k) return;
    if (best->passes_on) {
      pass_on_keys(best);
      return;
    }
    make_heap(keys, k);
  }
  best->threshold = score_of(keys[0]);
  best->last_tie = (int32_t)keys[0];
}

// Merges each two neighbouring runs of `length` sorted keys. No branch depends on a comparison, which is a coin toss.
static NOINLINE void merge_runs(const uint64_t *from, uint32_t count, uint32_t length, uint64_t *to) {
  for (uint32_t left = 0; left < count;) {
    const uint32_t middle = min_u32(left + length, count);
    const uint32_t end = min_u32(middle + length, count);
    uint32_t right = middle;
    while (left < middle && right < end) {
      const bool takes_right = from[right] < from[left];
      *to++ = takes_right ? from[right] : from[left];
      right += takes_right;
      left += !takes_right;
    }
    while (left < middle) *to++ = from[left++];
    while (right < end) *to++ = from[right++];
    left = end;
  }
}

COMPACT void close_ranking(ranking *best, uint64_t *spare) {
  if (best->passes_on) {
    pass_on_keys(best);
    return;
  }
  embag_results *out = best->results;
  const uint32_t count = best->held;
  uint64_t *keys = best->keys;
  for (uint32_t length = 1; length < count; length *= 2) {
    merge_runs(keys, count, length, spare);
    uint64_t *const merged = spare;
    spare = keys;
    keys = merged;
  }

  uint32_t *ids = (uint32_t *)spare;
  float *scores = (float *)(ids + count);
  const double unit = power_of_two(out->exponent);
  for (uint32_t i = 0; i < count; i++) {
    ids[i] = (uint32_t)keys[i];
    scores[i] = (float)(score_of(keys[i]) * unit);
  }
  out->ids.length = out->scores.length = count;
  write_array(&out->ids, 0, count, ids);
  write_array(&out->scores, 0, count, scores);
}

EXPORT("rank") COMPACT embag_status embag_rank(embag_ranking *job) {
  uint64_t piece[WINDOW];
  ranking best = {.keys = job->work, .k = job->k, .results = &job->results};
  if (job->k == job->results.unranked_count) {
    read_array(&job->results.unranked, 0, job->k, best.keys);
    best.held = job->k;
  }
  for (uint32_t first = best.held; first < job->results.unranked_count; first += WINDOW) {
    const uint32_t count = min_u32(job->results.unranked_count - first, WINDOW);
    read_array(&job->results.unranked, first, count, piece);
    for (uint32_t i = 0; i < count; i++) offer(&best, piece[i]);
  }
  close_ranking(&best, best.keys + job->k);
  return EMBAG_OK;
}
