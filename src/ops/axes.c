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

// Unsigned sums wrap around, as PyTorch's do.
static void reduce_integers(bool max, const int64_t *from, uint32_t size, uint32_t inner, int64_t *to) {
  for (uint32_t at = 0; at < inner; at++) {
    int64_t total = from[at];
    for (uint32_t i = 1; i < size; i++) {
      const int64_t value = from[i * inner + at];
      total = !max ? (int64_t)((uint64_t)total + (uint64_t)value) : value > total ? value : total;
    }
    to[at] = total;
  }
}

INLINE uint32_t *sample_at(Tensor tensor, uint32_t sample, uint32_t words) {
  return (uint32_t *)tensor.data + sample * tensor.stride * words;
}

NOINLINE void reduce(const Reduction *job, uint32_t samples) {
  const Reduction own = *job;
  const Axis axis = own.axis;
  for (uint32_t sample = 0; sample < samples; sample++) {
    const uint32_t *from = sample_at(own.source, sample, axis.words);
    uint32_t *to = sample_at(own.target, sample, axis.words);
    for (uint32_t i = 0; i < axis.outer;
         i++, from += axis.size * axis.inner * axis.words, to += axis.inner * axis.words) {
      if (axis.words == 2) {
        reduce_integers(own.takes_max, (const int64_t *)from, axis.size, axis.inner, (int64_t *)to);
      } else if (own.takes_max) {
        reduce_as(true, (const float *)from, axis.size, axis.inner, (float *)to);
      } else {
        reduce_as(false, (const float *)from, axis.size, axis.inner, (float *)to);
      }
    }
  }
}

NOINLINE void select_along(const Picking *job, uint32_t samples) {
  const Picking own = *job;
  const Axis axis = own.axis;
  const uint32_t *indices = own.indices.data;
  const uint32_t length = axis.inner * axis.words;
  for (uint32_t sample = 0; sample < samples; sample++) {
    const uint32_t *from = sample_at(own.source, sample, axis.words);
    uint32_t *to = sample_at(own.target, sample, axis.words);
    for (uint32_t i = 0; i < axis.outer; i++, from += axis.size * length, to += axis.picks * length) {
      for (uint32_t pick = 0; length == 1 && pick < axis.picks; pick++) to[pick] = from[indices[pick]];
      for (uint32_t pick = 0; length > 1 && pick < axis.picks; pick++) {
        __builtin_memcpy(to + pick * length, from + indices[pick] * length, length * sizeof *to);
      }
    }
  }
}

INLINE void move_element(const void *from, void *to, uint32_t words, bool accumulates) {
  if (words == 2) {
    *(uint64_t *)to = *(const uint64_t *)from + (accumulates ? *(uint64_t *)to : 0);
  } else {
    *(float *)to = accumulates ? *(float *)to + *(const float *)from : *(const float *)from;
  }
}

NOINLINE embag_status move_along(const Picking *job, bool scatters, uint32_t samples, Failure *failure) {
  const Picking own = *job;
  const Axis axis = own.axis;
  for (uint32_t sample = 0; sample < samples; sample++) {
    const uint32_t *from = sample_at(own.source, sample, axis.words);
    const int64_t *indices = (const int64_t *)own.indices.data + sample * own.indices.stride;
    uint32_t *to = sample_at(own.target, sample, axis.words);
    for (uint32_t i = 0, picked = 0; i < axis.outer; i++) {
      for (uint32_t pick = 0; pick < axis.picks; pick++) {
        for (uint32_t at = 0; at < axis.inner; at++, picked++) {
          if ((uint64_t)indices[picked] >= axis.size) {
            return fail_at(failure, EMBAG_BAD_ID, sample * axis.outer * axis.picks * axis.inner + picked,
                           indices[picked]);
          }
          const uint32_t indexed = (i * axis.size + (uint32_t)indices[picked]) * axis.inner + at;
          move_element(from + (scatters ? picked : indexed) * axis.words,
                       to + (scatters ? indexed : picked) * axis.words, axis.words, own.accumulates);
        }
      }
    }
  }
  return EMBAG_OK;
}
