// SORT: a heap of the positions that come first. It lies in the target, so any length needs no other room.
#include "steps.h"

enum { SHORT_LINE = 16 };

// The values to sort, and the heap, whose root is the position that comes last. Both are `inner` elements apart.
typedef struct {
  const void *values;
  int64_t *positions;
  uint32_t inner;
  bool holds_integers, descends;
} Heap;

// An integer that rises with the value's place in the order. Adding 0 makes −0 equal to 0.
INLINE int64_t key_at(const Heap *heap, uint32_t position) {
  int64_t key;
  if (heap->holds_integers) {
    key = ((const int64_t *)heap->values)[position * heap->inner];
  } else {
    const float value = ((const float *)heap->values)[position * heap->inner] + 0.0F;
    int32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    // The bits of a negative float rise as it falls, so all but the sign are flipped.
    key = bits < 0 ? bits ^ INT32_MAX : bits;
    if (value != value) key = INT32_MAX;
  }
  return heap->descends ? ~key : key;
}

INLINE bool comes_before(const Heap *heap, uint32_t a, uint32_t b) {
  const int64_t first = key_at(heap, a);
  const int64_t second = key_at(heap, b);
  return first < second || (first == second && a < b);
}

INLINE uint32_t position_at(const Heap *heap, uint32_t node) { return (uint32_t)heap->positions[node * heap->inner]; }

// Puts a position at `node` or below it, among the first `count` nodes.
static NOINLINE void sift_down(const Heap *heap, uint32_t position, uint32_t node, uint32_t count) {
  for (uint32_t child = 2 * node + 1; child < count; node = child, child = 2 * node + 1) {
    if (child + 1 < count) child += comes_before(heap, position_at(heap, child), position_at(heap, child + 1));
    if (!comes_before(heap, position, position_at(heap, child))) break;
    heap->positions[node * heap->inner] = position_at(heap, child);
  }
  heap->positions[node * heap->inner] = position;
}

// A short line is quicker to sort with no branch: a value's place is the number of those that come before it.
static NOINLINE void rank_line(const Heap *heap, uint32_t size, uint32_t count) {
  const Heap own = *heap;
  int64_t keys[SHORT_LINE];
  uint8_t order[SHORT_LINE] = {0};
  for (uint32_t position = 0; position < size; position++) keys[position] = key_at(&own, position);
  for (uint32_t position = 0; position < size; position++) {
    uint32_t rank = 0;
    for (uint32_t other = 0; other < position; other++) rank += keys[other] <= keys[position];
    for (uint32_t other = position + 1; other < size; other++) rank += keys[other] < keys[position];
    order[rank] = (uint8_t)position;
  }
  for (uint32_t rank = 0; rank < count; rank++) own.positions[rank * own.inner] = order[rank];
}

static NOINLINE void sort_line(const Heap *heap, uint32_t size, uint32_t count) {
  for (uint32_t node = count; node-- > 0;) sift_down(heap, node, node, count);
  int64_t last_kept = key_at(heap, position_at(heap, 0));
  for (uint32_t position = count; position < size; position++) {
    if (key_at(heap, position) >= last_kept) continue;
    sift_down(heap, position, 0, count);
    last_kept = key_at(heap, position_at(heap, 0));
  }
  while (--count > 0) {
    const uint32_t moved = position_at(heap, count);
    heap->positions[count * heap->inner] = position_at(heap, 0);
    sift_down(heap, moved, 0, count);
  }
}

NOINLINE void sort_along(const Sorting *job, uint32_t samples) {
  const Axis axis = job->axis;
  Heap heap = {.inner = axis.inner, .holds_integers = axis.words == 2, .descends = job->descends};
  for (uint32_t sample = 0; sample < samples; sample++) {
    const uint32_t *from = (const uint32_t *)job->source.data + sample * job->source.stride * axis.words;
    int64_t *to = (int64_t *)job->target.data + sample * job->target.stride;
    for (uint32_t i = 0; i < axis.outer; i++) {
      for (uint32_t at = 0; at < axis.inner; at++) {
        heap.values = from + (i * axis.size * axis.inner + at) * axis.words;
        heap.positions = to + i * axis.picks * axis.inner + at;
        (axis.size <= SHORT_LINE ? rank_line : sort_line)(&heap, axis.size, axis.picks);
      }
    }
  }
}
