// Nearest-neighbour upsampling. The source of each column is found once, for all rows and planes.
#include "codes.h"

INLINE uint32_t nearest(Resize axis, uint32_t i) {
  const float place = (float)i * axis.ratio;
  return place < (float)axis.from ? (uint32_t)place : axis.from - 1;
}

// For each output column, its source column, and how far that is from the first source of its sixteen.
typedef struct {
  uint32_t *sources;
  uint8_t *offsets;
  bool within_vectors;  // each sixteen outputs come from one vector
} Columns;

static Columns find_columns(Resize x, void *scratch) {
  Columns columns = {scratch, (uint8_t *)((uint32_t *)scratch + x.to), true};
  for (uint32_t i = 0; i < x.to; i++) {
    columns.sources[i] = nearest(x, i);
    const uint32_t offset = columns.sources[i] - columns.sources[i - i % CODES];
    columns.offsets[i] = (uint8_t)offset;
    columns.within_vectors &= offset < CODES;
  }
  return columns;
}

INLINE void store_copies(uint8_t *target, v128_t codes, uint32_t room, uint32_t copies, uint32_t length) {
  UNROLL for (uint32_t copy = 0; copy < copies; copy++) store_within(target + copy * length, codes, room);
}

// Stretches one row of every plane, and writes it `copies` times, from row y down.
INLINE void stretch_rows(const Upsampling *job, uint32_t planes, Columns columns, uint32_t y, uint32_t copies) {
  const uint32_t channels = job->channels;
  const uint32_t width = job->x.to;
  const uint32_t length = width * channels;
  const uint32_t source_step = job->y.from * job->x.from * channels;
  const uint32_t target_step = job->y.to * length;
  const uint8_t *source = job->source + nearest(job->y, y) * job->x.from * channels;
  uint8_t *target = job->target + y * length;
  if (channels == 1 && columns.within_vectors) {
    for (; planes--; source += source_step, target += target_step) {
      for (uint32_t x = 0; x < length; x += CODES) {
        const v128_t codes =
            wasm_i8x16_swizzle(wasm_v128_load(source + columns.sources[x]), wasm_v128_load(columns.offsets + x));
        store_copies(target + x, codes, length - x, copies, length);
      }
    }
    return;
  }
  for (; planes--; source += source_step, target += target_step) {
    // A store may spill into the next pixel of the row, which is written afterwards.
    for (uint32_t x = 0, at = 0; x < width; x++, at += channels) {
      const uint8_t *pixel = source + columns.sources[x] * channels;
      for (uint32_t c = 0; c < channels; c += CODES) {
        store_copies(target + at + c, wasm_v128_load(pixel + c), length - at - c, copies, length);
      }
    }
  }
}

embag_status upsample(const Upsampling *job, uint32_t samples) {
  const Columns columns = find_columns(job->x, job->scratch);
  for (uint32_t y = 0; y < job->y.to; y++) {
    // Most rows are wanted at least twice, and the second copy is nearly free.
    if (y + 1 < job->y.to && nearest(job->y, y + 1) == nearest(job->y, y)) {
      stretch_rows(job, job->planes * samples, columns, y++, 2);
    } else {
      stretch_rows(job, job->planes * samples, columns, y, 1);
    }
  }
  return EMBAG_OK;
}
