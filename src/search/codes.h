// The stored rows of an index: a tag, and then a packed residual.
#ifndef EMBAG_INDEX_CODES_H
#define EMBAG_INDEX_CODES_H

#include "points.h"

// It is stored without padding, and flipped as codes are.
typedef struct {
  int32_t id;
  float factor;
  uint16_t anchor;
  uint16_t lists[2];  // the same twice, for a row that is in only one
} tag;

INLINE uint32_t tag_columns(uint32_t bits) { return 8 * EMBAG_TAG_BYTES / bits; }
INLINE uint32_t width_of(const embag_table *rows) { return rows->dim - tag_columns(rows->bits); }

INLINE tag tag_of(row_pointer row) {
  tag own;
  wasm_v128_store(&own, wasm_v128_xor(wasm_v128_load(row), flipped_bits()));
  return own;
}

INLINE void set_tag(uint8_t *row, tag own) {
  const v128_t flipped = wasm_v128_xor(wasm_v128_load(&own), flipped_bits());
  __builtin_memcpy(row, &flipped, EMBAG_TAG_BYTES);
}

INLINE uint32_t list_count(tag own) { return own.lists[0] == own.lists[1] ? 1 : 2; }

// The stored row of an id, or NULL if it has none.
INLINE uint8_t *row_of(const embag_table *rows, int32_t id) {
  const int32_t row = rows->mapping_offset ? mapping_of(rows)[id] : id;
  return row < 0 ? NULL : stored_row(rows, row);
}

// 1 / square, or 0 for a centroid so short that it has no direction to speak of.
INLINE float per_square(float square) { return square > 0x1p-60F ? 1 / square : 0; }

void decode_centroid(const embag_index *index, uint32_t list, float *values);
void decode_residual(const embag_table *rows, row_pointer row, float *values);

// The whole row, in the index's space.
void decode_row(const embag_index *index, row_pointer row, float *values);

#endif
