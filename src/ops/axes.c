// The steps along an axis.
#include "steps.h"

// Float32 sums drift, so longer ones are added up in blocks.
enum { BLOCK = 1024 };

INLINE v128_t combine(bool max, v128_t a, v128_t b) { return max ? greater_or_nan(a, b) : wasm_f32x4_add(a, b); }
INLINE v128_t nothing(bool max) { return wasm_f32x4_splat(max ? -__builtin_inff() : 0); }

// Combines `count` vectors that lie `step` floats apart.
INLINE v128_t combine_vectors(bool max, const float *from, uint32_t count, uint32_t step) {
  v128_t total = nothing(max);
  for (uint32_t done = 0; done < count;) {
    // Two at a time, so that neither waits for the other.
    v128_t even = nothing(max);
    v128_t odd = even;
    const uint32_t end = min_u32(done + BLOCK, count);
    for (; done + 2 <= end; done += 2, from += 2 * step) {
      even = combine(max, even, wasm_v128_load(from));
      odd = combine(max, odd, wasm_v128_load(from + step));
    }
    if (done < end) even = combine(max, even, wasm_v128_load(from));
    done = end;
    total = combine(max, total, combine(max, even, odd));
  }
  return total;
}

INLINE void reduce_as(bool max, const float *from, uint32_t size, uint32_t inner, float *to) {
  if (inner > 1) {
    for (uint32_t at = 0; at < inner; at += FLOATS) {
      store_within(to + at, combine_vectors(max, from + at, size, inner), sizeof(float) * (inner - at));
    }
    return;
  }
  const uint32_t whole = size / FLOATS;
  const v128_t rest =
      wasm_v128_bitselect(wasm_v128_load(from + whole * FLOATS), nothing(max), first_lanes((int32_t)(size % FLOATS)));
  v128_t lanes = combine(max, combine_vectors(max, from, whole, FLOATS), rest);
  lanes = combine(max, lanes, swap_halves(lanes));
  wasm_v128_store32_lane(to, combine(max, lanes, swap_neighbours(lanes)), 0);
}

NOINLINE void reduce(const Reduction *job, uint32_t samples) {
  const Reduction own = *job;
  for (uint32_t sample = 0; sample < samples; sample++) {
    const float *from = (const float *)own.source.data + sample * own.source.stride;
    float *to = (float *)own.target.data + sample * own.target.stride;
    for (uint32_t i = 0; i < own.outer; i++, from += own.size * own.inner, to += own.inner) {
      if (own.takes_max) {
        reduce_as(true, from, own.size, own.inner, to);
      } else {
        reduce_as(false, from, own.size, own.inner, to);
      }
    }
  }
}

NOINLINE void select_along(const Picking *job, uint32_t samples) {
  const Picking own = *job;
  const uint32_t *indices = own.indices.data;
  const uint32_t length = own.inner * own.words;
  for (uint32_t sample = 0; sample < samples; sample++) {
    const uint32_t *from = (const uint32_t *)own.source.data + sample * own.source.stride;
    uint32_t *to = (uint32_t *)own.target.data + sample * own.target.stride;
    for (uint32_t i = 0; i < own.outer; i++, from += own.size * length, to += own.picks * length) {
      for (uint32_t pick = 0; length == 1 && pick < own.picks; pick++) to[pick] = from[indices[pick]];
      for (uint32_t pick = 0; length > 1 && pick < own.picks; pick++) {
        __builtin_memcpy(to + pick * length, from + indices[pick] * length, length * sizeof *to);
      }
    }
  }
}

NOINLINE embag_status take_along(const Picking *job, uint32_t samples, Failure *failure) {
  const Picking own = *job;
  const uint32_t count = own.outer * own.picks * own.inner;
  for (uint32_t sample = 0; sample < samples; sample++) {
    const uint32_t *from = (const uint32_t *)own.source.data + sample * own.source.stride;
    const int64_t *indices = (const int64_t *)own.indices.data + sample * own.indices.stride;
    uint32_t *to = (uint32_t *)own.target.data + sample * own.target.stride;
    for (uint32_t i = 0; i < count; i++) {
      const uint64_t index = (uint64_t)indices[i];
      if (index >= own.size) return fail_at(failure, EMBAG_BAD_ID, sample * count + i, indices[i]);
      const uint32_t at = (i / (own.picks * own.inner) * own.size + (uint32_t)index) * own.inner + i % own.inner;
      for (uint32_t word = 0; word < own.words; word++) to[i * own.words + word] = from[at * own.words + word];
    }
  }
  return EMBAG_OK;
}
