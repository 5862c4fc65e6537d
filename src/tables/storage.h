#ifndef EMBAG_STORAGE_H
#define EMBAG_STORAGE_H

#include "pieces.h"

// What embag_admit does.
embag_status admit_rows(embag_table *table, uint32_t first, uint32_t count);

#endif
