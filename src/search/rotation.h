// The rotation of an index's rows and queries.
#ifndef EMBAG_ROTATION_H
#define EMBAG_ROTATION_H

#include "../tables/rows.h"
#include "search.h"

// Reads the row at `first`, and gives its direction and its length in the space.
embag_status rotate_row(const embag_space *space, const embag_array *values, uint32_t first, float *direction,
                        float *length);

// Takes a row out of the space again, in place.
void rotate_back(const embag_space *space, float *row);

#endif
