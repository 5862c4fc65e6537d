// Reading and writing an embag_array, wherever it lies.
#ifndef EMBAG_ARRAYS_H
#define EMBAG_ARRAYS_H

#include <stddef.h>

#include "bridge.h"
#include "simd.h"

INLINE bool is_present(const embag_array *array) { return array->type != EMBAG_ABSENT; }

// The types are listed in order of size.
INLINE uint32_t element_bytes(embag_type type) {
  return 1U << ((type >= EMBAG_F16) + (type >= EMBAG_F32) + (type >= EMBAG_I64));
}

void read_array(const embag_array *array, uint32_t first, uint32_t count, void *to);
void write_array(const embag_array *array, uint32_t first, uint32_t count, const void *from);

INLINE embag_status fault(embag_status status, const embag_array *array, uint32_t position) {
  host_blame(array, position);
  return status;
}

// Ones in each lane that is NaN or infinite.
INLINE v128_t not_finite(v128_t v) {
  const v128_t exponent = wasm_i32x4_splat(0x7f800000);
  return wasm_i32x4_eq(wasm_v128_and(v, exponent), exponent);
}

// The position of the first NaN or infinity, or `count`. Reads whole vectors.
uint32_t first_not_finite(const float *values, uint32_t count);

enum {
  WINDOW = 4096,         // the most ids, bounds or weights that are read at once,
  WINDOW_BYTES = 65536,  // unless the whole array fits in this
};

INLINE bool fits_window(const embag_array *array) {
  return array->length <= WINDOW_BYTES / max_u32(element_bytes(array->type), 4);
}

// The part of an array of floats or integers that was read last. An integer that is no int32 becomes INT32_MIN.
typedef struct {
  const embag_array *array;
  uint32_t first;
  uint32_t count;
  _Alignas(16) int32_t elements[WINDOW_BYTES / 4 + 4];  // 64-bit integers arrive whole, and are narrowed in place
} window;

INLINE void open_window(window *view, const embag_array *array) {
  view->array = array;
  view->first = view->count = 0;
}

// Fills a window with element `first`, and others up to `limit` or as far as it holds.
void fill_window(window *view, uint32_t first, uint32_t limit);

// Elements `first` to `first + count`, followed by at least 4 readable others. `count` is at most WINDOW, and the
// caller expects to go on as far as `limit`.
const void *read_window(window *view, uint32_t first, uint32_t count, uint32_t limit);

// The same, for callers that read so little that the call would show.
INLINE const void *read_window_inline(window *view, uint32_t first, uint32_t count, uint32_t limit) {
  if (count == 0) return view->elements;
  if (first < view->first || first + count > view->first + view->count) fill_window(view, first, limit);
  return view->elements + (first - view->first);
}

#endif
