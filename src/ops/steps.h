// The kernels of graph.h, as the executor calls them.
#ifndef EMBAG_STEPS_H
#define EMBAG_STEPS_H

#include "../arrays.h"
#include "gemm.h"
#include "graph.h"

// The samples that a step works on, or the values of its list.
typedef struct {
  uint32_t first;
  uint32_t count;
} Range;

INLINE embag_status fail_at(Failure *failure, embag_status status, uint32_t index, int64_t value) {
  failure->index = index;
  failure->low = (int32_t)value;
  failure->high = (int32_t)(value >> 32);
  return status;
}

// Checks the bounds of the phase's lists, and finds where they start.
embag_status open_lists(const Phase *phase, Failure *failure);
// Moves the lists on to a piece, and shortens it until they all fit their buffers.
embag_status advance_lists(const Phase *phase, Range *piece, Failure *failure);

embag_status read_input(const Transfer *job, const embag_array *array, Range range, Failure *failure);
void read_key(const KeyReading *job, const List *list, Range range);
embag_status cast_ids(const IdCast *job, uint32_t samples, Failure *failure);
embag_status look_up(const Lookup *job, uint32_t samples, Failure *failure);
embag_status score(const RowScoring *job, uint32_t samples);
embag_status map(const Mapping *job, uint32_t samples);
void reduce(const Reduction *job, uint32_t samples);
void select_along(const Picking *job, uint32_t samples);
embag_status move_along(const Picking *job, bool scatters, uint32_t samples, Failure *failure);
void sort_along(const Sorting *job, uint32_t samples);
void softmax(const RowScaling *job, uint32_t samples);
void normalize(const RowScaling *job, uint32_t samples);
void multiply_floats(const Multiplication *job, uint32_t samples);
void dense(const Dense *job, uint32_t samples);

INLINE float *row_at(FloatRows rows, uint32_t sample, uint32_t row) {
  return rows.data + sample * rows.sample + row * rows.row;
}

// Stores as many of four floats as `room` bytes hold, which is at least one.
INLINE void store_floats(void *target, v128_t v, uint32_t room) {
  if (__builtin_expect(room >= sizeof v, true)) {
    wasm_v128_store(target, v);
    return;
  }
  wasm_v128_store32_lane(target, v, 0);
  if (room > sizeof(float)) wasm_v128_store32_lane((float *)target + 1, v, 1);
  if (room > 2 * sizeof(float)) wasm_v128_store32_lane((float *)target + 2, v, 2);
}

// For a few words, the engine's memcpy costs far more than the copying does.
INLINE void copy_words(const uint32_t *from, uint32_t *to, uint32_t count) {
  uint32_t at = 0;
  for (; at + 4 * FLOATS <= count; at += 4 * FLOATS) {
    UNROLL for (uint32_t i = 0; i < 4 * FLOATS; i += FLOATS)
        wasm_v128_store(to + at + i, wasm_v128_load(from + at + i));
  }
  for (; at < count; at += FLOATS) store_floats(to + at, wasm_v128_load(from + at), sizeof *to * (count - at));
}

// Ones in the first `count` lanes.
INLINE v128_t first_lanes(int32_t count) { return wasm_i32x4_lt(wasm_i32x4_make(0, 1, 2, 3), wasm_i32x4_splat(count)); }

// The greater of each pair, or NaN if either is. pmax passes on only a NaN in `a`, and a lane of ones is a NaN too.
INLINE v128_t greater_or_nan(v128_t a, v128_t b) { return wasm_v128_or(wasm_f32x4_pmax(a, b), wasm_f32x4_ne(b, b)); }

// DENSE's packed weights: a multiplier for each input, a unit and a total for each output, and gemm.h's panels.
typedef struct {
  float *multipliers;
  float *units;
  int32_t *totals;  // of an output's weights, if they are bytes; otherwise 0
  int16_t *panels;
  uint32_t depth;  // the int16 that the inputs take, once they are rounded up to a multiple of SHORTS
} DenseWeights;

// Whether a layer's weights and inputs are bytes. The inputs are then raised by −`least`, so that none is negative.
INLINE bool is_in_bytes(bool is_int8) { return HAS_BYTE_PRODUCTS && is_int8; }

INLINE DenseWeights dense_weights_at(const void *packed, uint32_t inputs, uint32_t outputs, bool is_int8) {
  const uint32_t columns = round_up(inputs, SHORTS);
  float *const units = (float *)packed + columns;
  int32_t *const totals = (int32_t *)units + round_up(outputs, SHORTS);
  int16_t *const panels = (int16_t *)(totals + round_up(outputs, SHORTS));
  return (DenseWeights){(float *)packed, units, totals, panels, is_in_bytes(is_int8) ? columns / 2 : columns};
}

// Rows of floats on their way to 16 bits.
typedef struct {
  const float *const *rows;
  uint32_t count, length;
  const float *multipliers;
  const Dense *fixed;  // the int8 layer whose range and type to round to, or NULL to scale each row to fit 16 bits
} Rounding;

// Multiplies each row by the multipliers and rounds it, with zeros after it up to a whole vector. `units` gets what one
// step of each row stands for, which is NaN unless the row is finite; it has room for a multiple of 4.
void round_rows(const Rounding *job, Rows target, float *units);

#endif
