#include "select.h"

#include <float.h>

#include "../tables/pieces.h"
#include "search.h"

static uint32_t count_above(const float *values, uint32_t count, float limit) {
  v128_t counts = wasm_i32x4_splat(0);
  for (uint32_t i = 0; i < count; i += 4) {
    counts = wasm_i32x4_sub(counts, wasm_f32x4_gt(wasm_v128_load(values + i), wasm_f32x4_splat(limit)));
  }
  counts = wasm_i32x4_add(counts, swap_halves(counts));
  return wasm_i32x4_extract_lane(wasm_i32x4_add(counts, swap_neighbours(counts)), 0);
}

// By bisection. The last four are filled up with NaN, which every comparison here passes over.
NOINLINE float limit_for(float *values, uint32_t count, uint32_t most) {
  if (count <= most) return -__builtin_inff();
  for (uint32_t i = count; i % 4; i++) values[i] = __builtin_nanf("");
  v128_t least = wasm_f32x4_splat(FLT_MAX);
  v128_t greatest = wasm_f32x4_splat(-FLT_MAX);
  for (uint32_t i = 0; i < count; i += 4) {
    least = wasm_f32x4_pmin(least, wasm_v128_load(values + i));
    greatest = wasm_f32x4_pmax(greatest, wasm_v128_load(values + i));
  }
  float low = wasm_f32x4_extract_lane(min_lanes(least), 0);
  float high = wasm_f32x4_extract_lane(max_lanes(greatest), 0);
  // Most values are often the least, as when few rows have a bias.
  if (count_above(values, count, low) <= most) return low;
  for (float middle = low / 2 + high / 2; middle > low && middle < high; middle = low / 2 + high / 2) {
    const uint32_t above = count_above(values, count, middle);
    if (above <= most && above > most / 2) return middle;
    if (above > most) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return high;
}

// ---- The shortlist

enum { PIECE = 4096, MAX_HELD = 2 * EMBAG_MAX_SHORTLISTED + PIECE };

typedef struct {
  uint32_t count;
  float limit;
  int32_t ids[MAX_HELD];
  float biases[MAX_HELD + 4];
} shortlist;

static NOINLINE void shorten(shortlist *held, uint32_t most) {
  held->limit = __builtin_wasm_max_f32(held->limit, limit_for(held->biases, held->count, most));
  uint32_t kept = 0;
  for (uint32_t i = 0; i < held->count; i++) {
    held->ids[kept] = held->ids[i];
    held->biases[kept] = held->biases[i];
    kept += held->biases[i] > held->limit;
  }
  held->count = kept;
}

// Adds the ids of a piece whose bias is over the limit, and returns how many are not masked.
static NOINLINE uint32_t add_piece(shortlist *held, const uint8_t *mask, const float *biases, uint32_t first,
                                   uint32_t count) {
  uint32_t unmasked = 0;
  for (uint32_t i = 0; i < count; i += 16) {
    const uint32_t masked = wasm_i8x16_bitmask(wasm_i8x16_eq(wasm_v128_load(mask + i), wasm_i8x16_splat(0)));
    uint32_t lanes = lanes_within(count - i) & ~masked;
    unmasked += __builtin_popcount(lanes);
    for (lanes &= lanes_above(biases + i, held->limit); lanes; lanes &= lanes - 1) {
      const uint32_t at = i + __builtin_ctz(lanes);
      held->ids[held->count] = (int32_t)(first + at);
      held->biases[held->count++] = biases[at];
    }
  }
  return unmasked;
}

EXPORT("shortlist") COMPACT embag_status embag_shortlist(embag_shortlisting *job) {
  shortlist held;
  uint8_t mask[PIECE];
  float biases[PIECE];
  held.count = job->unmasked = 0;
  held.limit = -__builtin_inff();
  __builtin_memset(mask, 1, sizeof mask);
  __builtin_memset(biases, 0, sizeof biases);
  for (uint32_t first = 0; first < job->id_count; first += PIECE) {
    const uint32_t count = min_u32(job->id_count - first, PIECE);
    if (is_present(&job->mask)) read_array(&job->mask, first, count, mask);
    const embag_status status = is_present(&job->bias) ? read_finite(&job->bias, first, count, biases) : EMBAG_OK;
    if (status) return status;
    job->unmasked += add_piece(&held, mask, biases, first, count);
    if (held.count > 2 * job->most) shorten(&held, job->most);
  }
  shorten(&held, job->most);
  job->bias_limit = held.limit;
  job->ids.length = held.count;
  write_array(&job->ids, 0, held.count, held.ids);
  return EMBAG_OK;
}
