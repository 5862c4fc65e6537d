// The steps along an axis.
#include "steps.h"

// Float32 sums drift, so longer ones are added up in blocks.
enum { BLOCK = 512 };
// The vectors that are combined side by side, so that none waits for another.
enum { WIDE = 4 };

INLINE v128_t combine(bool max, v128_t a, v128_t b) { return max ? greater_or_nan(a, b) : wasm_f32x4_add(a, b); }
INLINE v128_t identity(bool max) { return wasm_f32x4_splat(max ? -__builtin_inff() : 0); }

// Combines `count` rows of some vectors each, which lie `step` floats apart.
INLINE void combine_rows(bool max, uint32_t vectors, const float *from, uint32_t count, uint32_t step, v128_t *totals) {
  UNROLL for (uint32_t v = 0; v < vectors; v++) totals[v] = identity(max);
  for (uint32_t done = 0; done < count;) {
    v128_t parts[WIDE];
    UNROLL for (uint32_t v = 0; v < vectors; v++) parts[v] = identity(max);
    for (const uint32_t end = min_u32(done + BLOCK, count); done < end; done++, from += step) {
      UNROLL for (uint32_t v = 0; v < vectors; v++) {
        parts[v] = combine(max, parts[v], wasm_v128_load(from + v * FLOATS));
      }
    }
    UNROLL for (uint32_t v = 0; v < vectors; v++) totals[v] = combine(max, totals[v], parts[v]);
  }
}

INLINE void reduce_columns(bool max, const float *from, uint32_t size, uint32_t inner, float *to) {
  v128_t totals[WIDE];
  uint32_t at = 0;
  for (; at + WIDE * FLOATS <= inner; at += WIDE * FLOATS) {
    combine_rows(max, WIDE, from + at, size, inner, totals);
    UNROLL for (uint32_t v = 0; v < WIDE; v++) wasm_v128_store(to + at + v * FLOATS, totals[v]);
  }
  for (; at < inner; at += FLOATS) {
    combine_rows(max, 1, from + at, size, inner, totals);
    store_floats(to + at, totals[0], sizeof(float) * (inner - at));
  }
}

// `wanted` has ones in the lanes of the row's last vector that belong to it.
INLINE void reduce_row(bool max, const float *from, uint32_t size, v128_t wanted, float *to) {
  const uint32_t last = (size - 1) & ~3U;
  v128_t lanes = wasm_v128_bitselect(wasm_v128_load(from + last), identity(max), wanted);
  uint32_t at = 0;
  if (last >= 2 * WIDE * FLOATS) {
    v128_t totals[WIDE];
    combine_rows(max, WIDE, from, last / (WIDE * FLOATS), WIDE * FLOATS, totals);
    UNROLL for (uint32_t v = 0; v < WIDE; v++) lanes = combine(max, lanes, totals[v]);
    at = last - last % (WIDE * FLOATS);
  }
  for (; at < last; at += FLOATS) lanes = combine(max, lanes, wasm_v128_load(from + at));
  lanes = combine(max, lanes, swap_halves(lanes));
  wasm_v128_store32_lane(to, combine(max, lanes, swap_neighbours(lanes)), 0);
}

INLINE void reduce_floats(bool max, const Reduction *job, uint32_t samples) {
  const Reduction own = *job;
  const Axis axis = own.axis;
  const v128_t wanted = first_lanes((int32_t)((axis.size - 1) % FLOATS + 1));
  for (uint32_t sample = 0; sample < samples; sample++) {
    const float *from = (const float *)own.source.data + sample * own.source.stride;
    float *to = (float *)own.target.data + sample * own.target.stride;
    if (axis.inner == 1) {
      for (uint32_t i = 0; i < axis.outer; i++, from += axis.size) reduce_row(max, from, axis.size, wanted, to + i);
    } else {
      for (uint32_t i = 0; i < axis.outer; i++, from += axis.size * axis.inner, to += axis.inner)
        reduce_columns(max, from, axis.size, axis.inner, to);
    }
  }
}

static NOINLINE void sum_floats(const Reduction *job, uint32_t samples) { reduce_floats(false, job, samples); }
static NOINLINE void max_of_floats(const Reduction *job, uint32_t samples) { reduce_floats(true, job, samples); }

// Unsigned sums wrap around, as PyTorch's do.
static NOINLINE void reduce_integers(const Reduction *job, uint32_t samples) {
  const Reduction own = *job;
  const Axis axis = own.axis;
  for (uint32_t sample = 0; sample < samples; sample++) {
    const int64_t *from = (const int64_t *)own.source.data + sample * own.source.stride;
    int64_t *to = (int64_t *)own.target.data + sample * own.target.stride;
    for (uint32_t i = 0; i < axis.outer; i++, from += axis.size * axis.inner) {
      for (uint32_t at = 0; at < axis.inner; at++) {
        int64_t total = from[at];
        for (uint32_t next = 1; next < axis.size; next++) {
          const int64_t value = from[next * axis.inner + at];
          if (own.takes_max) {
            total = value > total ? value : total;
          } else {
            total = (int64_t)((uint64_t)total + (uint64_t)value);
          }
        }
        *to++ = total;
      }
    }
  }
}

void reduce(const Reduction *job, uint32_t samples) {
  if (job->axis.words == 2) {
    reduce_integers(job, samples);
  } else if (job->takes_max) {
    max_of_floats(job, samples);
  } else {
    sum_floats(job, samples);
  }
}

INLINE uint32_t *sample_at(Tensor tensor, uint32_t sample, uint32_t words) {
  return (uint32_t *)tensor.data + sample * tensor.stride * words;
}

NOINLINE void select_along(const Picking *job, uint32_t samples) {
  const Picking own = *job;
  const Axis axis = own.axis;
  const uint32_t *indices = own.indices.data;
  const uint32_t length = own.run * axis.words;
  for (uint32_t sample = 0; sample < samples; sample++) {
    const uint32_t *from = sample_at(own.source, sample, axis.words);
    uint32_t *to = sample_at(own.target, sample, axis.words);
    for (uint32_t i = 0; i < axis.outer; i++, from += axis.size * length, to += axis.picks * length) {
      for (uint32_t pick = 0; length == 1 && pick < axis.picks; pick++) to[pick] = from[indices[pick]];
      for (uint32_t pick = 0; length > 1 && pick < axis.picks; pick++)
        copy_words(from + indices[pick] * length, to + pick * length, length);
    }
  }
}

// One run of a TAKE or a SCATTER.
INLINE void move_run(const Picking *job, const uint32_t *from, uint32_t *to) {
  const uint32_t words = job->axis.words;
  if (job->accumulates) {
    for (uint32_t i = 0; words == 1 && i < job->run; i++) ((float *)to)[i] += ((const float *)from)[i];
    for (uint32_t i = 0; words == 2 && i < job->run; i++) ((uint64_t *)to)[i] += ((const uint64_t *)from)[i];
  } else if (job->run * words == 1) {
    *to = *from;
  } else {
    copy_words(from, to, job->run * words);
  }
}

// Moves one [picks][inner] to or from its [size][inner]. Returns how many of its indices were in range.
INLINE uint32_t move_picks(const Picking *job, bool scatters, const int64_t *indices, uint32_t *whole,
                           uint32_t *picked) {
  const Axis axis = job->axis;
  const uint32_t length = job->run * axis.words;
  uint32_t pick = 0;
  for (uint32_t at = 0; pick < axis.picks * axis.inner && (uint64_t)indices[pick] < axis.size;
       pick++, picked += length) {
    uint32_t *const indexed = whole + ((uint32_t)indices[pick] * axis.inner + at) * length;
    move_run(job, scatters ? picked : indexed, scatters ? indexed : picked);
    at = at + 1 < axis.inner ? at + 1 : 0;
  }
  return pick;
}

NOINLINE embag_status move_along(const Picking *job, bool scatters, uint32_t samples, Failure *failure) {
  const Picking own = *job;
  const Axis axis = own.axis;
  const uint32_t length = own.run * axis.words;
  const uint32_t count = axis.picks * axis.inner;
  for (uint32_t sample = 0; sample < samples; sample++) {
    const int64_t *indices = (const int64_t *)own.indices.data + sample * own.indices.stride;
    uint32_t *whole = sample_at(scatters ? own.target : own.source, sample, axis.words);
    uint32_t *picked = sample_at(scatters ? own.source : own.target, sample, axis.words);
    for (uint32_t i = 0; i < axis.outer;
         i++, indices += count, whole += axis.size * axis.inner * length, picked += count * length) {
      const uint32_t moved = move_picks(&own, scatters, indices, whole, picked);
      if (moved < count)
        return fail_at(failure, EMBAG_BAD_ID, ((sample * axis.outer + i) * count + moved) * own.run, indices[moved]);
    }
  }
  return EMBAG_OK;
}
