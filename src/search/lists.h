// The entries of a list. Each stands for a row by the signs of its residual from the list's centroid:
//
//   row · query ≈ factor · (centroid · query) + scale · (signs · query)
#ifndef EMBAG_LISTS_H
#define EMBAG_LISTS_H

#include "codes.h"

enum { LANES = EMBAG_BLOCK_ENTRIES };

typedef struct {
  int32_t ids[LANES];
  uint16_t other_lists[LANES];  // the row's other list, or this one if it has no other
  float scales[LANES];
  float factors[LANES];
  uint8_t signs[][LANES];  // a byte for each 8 columns, with a 1 for each that is negative
} entry_block;

_Static_assert(sizeof(entry_block) == EMBAG_BLOCK_HEAD_BYTES, "the host makes room for blocks");

INLINE uint32_t block_bytes(uint32_t width) { return sizeof(entry_block) + width / 8 * LANES; }

// The block that has entry number `entry` of those from `blocks` on.
INLINE entry_block *block_at(const uint8_t *blocks, uint32_t width, uint32_t entry) {
  return (entry_block *)(blocks + entry / LANES * block_bytes(width));
}

INLINE uint8_t *blocks_of(const embag_index *index, uint32_t list) {
  return index->blocks + index->first_blocks[list] * block_bytes(index->space.width);
}

#endif
