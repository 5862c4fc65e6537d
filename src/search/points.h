// The rotation of rows and queries, and rotated rows in their form as points.
#ifndef EMBAG_POINTS_H
#define EMBAG_POINTS_H

#include "../tables/pieces.h"
#include "search.h"

// Reads the row at `first`, and gives its direction and its length in the space.
embag_status rotate_row(const embag_space *space, const embag_array *values, uint32_t first, float *direction,
                        float *length);

// Takes a row out of the space again, in place.
void rotate_back(const embag_space *space, float *row);

// Lengths of 32,767 keep every sum of products within 32 bits.
static const float DIRECTION_LENGTH = 32767;

typedef struct {
  embag_point head;
  _Alignas(16) int16_t direction[EMBAG_MAX_INDEX_DIM];
} point;

INLINE uint32_t point_bytes(uint32_t width) { return sizeof(embag_point) + 2 * width; }

// Writes point `number` of an array.
void write_point(const embag_array *points, uint32_t number, const float *direction, uint32_t width, float length);

// to = a · to + b · other
void blend(float *to, float a, const float *other, float b, uint32_t width);

float dot(const float *a, const float *b, uint32_t width);

#endif
