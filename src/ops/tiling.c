// Schemes that trade multiplications for additions.
//
// A 128-bit dot product and its addition do eight multiply-adds in two instructions, and a plain matrix kernel already
// issues those about as fast as the processor can. To go faster it must multiply less. A scheme computes a small tile
// of outputs as three linear maps around a set of independent matrix products:
//
//   outputs = output_map(input_map(inputs) × weight_map(weights))
//
// All of it is integer arithmetic. Mapped inputs and weights fit in int16, and sums may wrap on the way, since only
// the outputs need fit in int32. So the result is exact.
#include "convolve.h"

enum { MAX_TERMS = 7 };

// A map is applied along both axes of a square: it takes from² values to to².
typedef struct {
  uint32_t from, to;
  int8_t terms[MAX_TERMS][MAX_TERMS];
} Map;

typedef struct {
  Map inputs, weights, outputs;
  uint32_t split;  // along each axis, input and output channels are split into this many parts
  uint32_t shift;  // the outputs come out multiplied by 2^shift
} Scheme;

// Winograd's F(2×2, 3×3): 2×2 outputs from 4×4 inputs, in 16 products for 36. The usual weight map has halves in it,
// so this one is doubled.
static const Scheme WINOGRAD = {
    .inputs = {4, 4, {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}}},
    .weights = {3, 4, {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}},
    .outputs = {4, 2, {{1, 1, 1, 0}, {0, 1, -1, -1}}},
    .split = 1,
    .shift = 2,
};

// The same idea at stride 2: 2×2 outputs from 5×5 inputs, in 25 products for 36. Along an axis, the two outputs share
// their middle input, which is multiplied once by the sum of its two weights.
static const Scheme STRIDED = {
    .inputs = {5, 5, {{1, 0, -1, 0, 0}, {0, 1, 0, 0, 0}, {0, 0, 1, 0, 0}, {0, 0, 0, 1, 0}, {0, 0, -1, 0, 1}}},
    .weights = {3, 5, {{1, 0, 0}, {0, 1, 0}, {1, 0, 1}, {0, 1, 0}, {0, 0, 1}}},
    .outputs = {5, 2, {{1, 1, 1, 0, 0}, {0, 0, 1, 1, 1}}},
    .split = 1,
};

// Strassen's product of 2×2 blocks, twice over: four pixels by four parts of the inputs by four parts of the outputs,
// in 49 products for 64. Blocks are in the order 11, 12, 21, 22.
static const Scheme STRASSEN = {
    .inputs = {4,
               7,
               {{1, 0, 0, 1}, {0, 0, 1, 1}, {1, 0, 0, 0}, {0, 0, 0, 1}, {1, 1, 0, 0}, {-1, 0, 1, 0}, {0, 1, 0, -1}}},
    .weights = {4,
                7,
                {{1, 0, 0, 1}, {1, 0, 0, 0}, {0, 1, 0, -1}, {-1, 0, 1, 0}, {0, 0, 0, 1}, {1, 1, 0, 0}, {0, 0, 1, 1}}},
    .outputs = {7, 4, {{1, 0, 0, 1, -1, 0, 1}, {0, 0, 1, 0, 1, 0, 0}, {0, 1, 0, 1, 0, 0, 0}, {1, -1, 1, 0, 0, 1, 0}}},
    .split = 2,
};

// One product, of the inputs and the weights as they are.
static const Scheme PLAIN = {.inputs = {1, 1, {{1}}}, .weights = {1, 1, {{1}}}, .outputs = {1, 1, {{1}}}, .split = 1};

// A list of vectors, `stride` bytes apart, seen as a square. With a split, the list is [pixel][part], and each axis
// of the square has one bit of the pixel and one of the part.
typedef struct {
  void *start;
  uint32_t stride, split;
} Square;

INLINE uint8_t *cell(Square square, uint32_t side, uint32_t row, uint32_t column) {
  const uint32_t split = square.split;
  const uint32_t pixel = row / split * (side / split) + column / split;
  const uint32_t part = row % split * split + column % split;
  return (uint8_t *)square.start + (pixel * split * split + part) * square.stride;
}

typedef enum { INT16, INT32 } Lanes;

// With constant terms, only the additions and subtractions that they call for are left.
INLINE v128_t combine(Lanes lanes, const int8_t *terms, const v128_t *values, uint32_t count) {
  v128_t sum = wasm_i32x4_splat(0);
  UNROLL for (uint32_t i = 0; i < count; i++) {
    sum = lanes == INT16 ? wasm_i16x8_add(sum, wasm_i16x8_mul(values[i], wasm_i16x8_splat(terms[i])))
                         : wasm_i32x4_add(sum, wasm_i32x4_mul(values[i], wasm_i32x4_splat(terms[i])));
  }
  return sum;
}

INLINE void apply(const Map *map, Lanes lanes, Square source, Square target, uint32_t shift) {
  // Volatile keeps the square in memory. As values it would not fit in registers, and engines spill worse than this.
  volatile v128_t halfway[MAX_TERMS][MAX_TERMS];
  v128_t line[MAX_TERMS];
  UNROLL for (uint32_t row = 0; row < map->from; row++) {
    UNROLL for (uint32_t i = 0; i < map->from; i++) line[i] = wasm_v128_load(cell(source, map->from, row, i));
    UNROLL for (uint32_t i = 0; i < map->to; i++) halfway[i][row] = combine(lanes, map->terms[i], line, map->from);
  }
  UNROLL for (uint32_t column = 0; column < map->to; column++) {
    UNROLL for (uint32_t i = 0; i < map->from; i++) line[i] = halfway[column][i];
    UNROLL for (uint32_t i = 0; i < map->to; i++) {
      const v128_t sum = combine(lanes, map->terms[i], line, map->from);
      wasm_v128_store(cell(target, map->to, i, column), shift ? wasm_i32x4_shr(sum, shift) : sum);
    }
  }
}

// ---- A scheme, as a Tiling

INLINE void map_inputs(const Scheme *scheme, const Tiling *tiling, int16_t *patches, int16_t *operands) {
  const uint32_t depth = tiling->depth;
  const uint32_t spacing = tiling->spacing;
  for (uint32_t k = 0; k < depth; k += SHORTS) {
    apply(&scheme->inputs, INT16, (Square){patches + k, spacing * sizeof(int16_t), scheme->split},
          (Square){operands + k, depth * sizeof(int16_t), 1}, 0);
  }
}

INLINE void map_outputs(const Scheme *scheme, Sums *sums, uint32_t tiles, int32_t *totals) {
  for (uint32_t tile = 0; tile < tiles; tile++, totals += square_of(scheme->outputs.to) * COLUMNS) {
    for (uint32_t column = 0; column < COLUMNS; column += FLOATS) {
      apply(&scheme->outputs, INT32, (Square){&sums[0][tile][column], sizeof(Sums), 1},
            (Square){totals + column, COLUMNS * sizeof(int32_t), scheme->split}, scheme->shift);
    }
  }
}

// Copies one weight of each of eight channels, from `first`, into every other int16. `index` counts in the order of a
// patch: by tap, then by input.
static NOINLINE void pick_weights(const Packing *job, uint32_t first, uint32_t end, uint32_t index, int16_t *picked) {
  const uint32_t taps = taps_of(&job->filter);
  const uint32_t inputs = job->filter.inputs;
  const uint32_t place = index % inputs * taps + index / inputs;
  if (index >= inputs * taps) end = first;
  for (uint32_t channel = first; channel < first + COLUMNS; channel++, picked += 2) {
    *picked = (int16_t)(channel < end ? job->codes[channel * inputs * taps + place] - job->zero_points[channel] : 0);
  }
}

INLINE void pack_panel(const Scheme *scheme, const Tiling *tiling, const Packing *job, uint32_t first, uint32_t end,
                       int16_t *packed) {
  const uint32_t parts = square_of(scheme->split);
  int16_t picked[MAX_PARTS * MAX_PARTS][2 * COLUMNS];
  for (uint32_t k = 0; k < tiling->depth; k += 2, packed += 2 * COLUMNS) {
    for (uint32_t i = 0; i < square_of(scheme->weights.from); i++) {
      for (uint32_t odd = 0; odd < 2; odd++) {
        const uint32_t index = k + odd < tiling->spacing ? i / parts * tiling->spacing + k + odd : UINT32_MAX;
        pick_weights(job, first + i % parts * COLUMNS, end, index, picked[i] + odd);
      }
    }
    for (uint32_t at = 0; at < 2 * COLUMNS; at += SHORTS) {
      apply(&scheme->weights, INT16, (Square){picked[0] + at, sizeof picked[0], scheme->split},
            (Square){packed + at, tiling->depth * COLUMNS * sizeof(int16_t), 1}, 0);
    }
  }
}

// Defines the three functions of a Tiling, with a scheme's terms compiled into them.
#define SPECIALISE(name, scheme)                                                                                     \
  static void map_inputs_##name(const Tiling *tiling, int16_t *patches, int16_t *operands) {                         \
    map_inputs(&(scheme), tiling, patches, operands);                                                                \
  }                                                                                                                  \
  static void map_outputs_##name(Sums *sums, uint32_t tiles, int32_t *totals) {                                      \
    map_outputs(&(scheme), sums, tiles, totals);                                                                     \
  }                                                                                                                  \
  static void pack_##name(const Tiling *tiling, const Packing *job, uint32_t first, uint32_t end, int16_t *packed) { \
    pack_panel(&(scheme), tiling, job, first, end, packed);                                                          \
  }

SPECIALISE(winograd, WINOGRAD)
SPECIALISE(strided, STRIDED)
SPECIALISE(strassen, STRASSEN)

static void pack_plain(const Tiling *tiling, const Packing *job, uint32_t first, uint32_t end, int16_t *packed) {
  pack_panel(&PLAIN, tiling, job, first, end, packed);
}

// With fewer inputs than this times the stride, the maps cost more than they save.
enum { WINOGRAD_MIN_INPUTS = 8 };

static bool suits_winograd(const Filter *filter, const Scheme *scheme, uint32_t stride) {
  const uint32_t most_weights = (INT32_MAX >> scheme->shift) / UINT8_MAX / filter->largest_weight;
  return filter->height == 3 && filter->width == 3 && filter->stride == stride &&
         filter->inputs >= WINOGRAD_MIN_INPUTS * stride && filter->inputs * taps_of(filter) <= most_weights;
}

// What Strassen's maps cost for each input and each output, as measured in multiply-adds. It must also earn the
// memory that its weights take.
enum { INPUT_MAP_COST = 8, OUTPUT_MAP_COST = 14, MIN_GAIN_PERCENT = 4 };

static bool suits_strassen(const Filter *filter) {
  const uint32_t weights = filter->inputs * taps_of(filter);
  const double inputs = round_up(weights, MAX_PARTS * SHORTS);
  const double outputs = round_up(filter->outputs, MAX_PARTS * COLUMNS);
  const double cost = inputs * outputs * MAX_PRODUCTS / 64 + inputs * INPUT_MAP_COST + outputs * OUTPUT_MAP_COST;
  const double plain_cost = (double)weights * round_up(filter->outputs, COLUMNS);
  return !filter->is_linear && cost * (100 + MIN_GAIN_PERCENT) < plain_cost * 100;
}

// Fills in the sizes of a tiling that has its functions.
INLINE Tiling sized(const Scheme *scheme, const Filter *filter, Tiling tiling) {
  tiling.parts = square_of(scheme->split);
  tiling.side = scheme->outputs.to / tiling.parts;
  tiling.products = square_of(scheme->inputs.to);
  if (tiling.side > 1) {
    // Each input of the scheme is a pixel of one large patch.
    tiling.height = tiling.width = scheme->inputs.from;
    tiling.spacing = filter->inputs;
    tiling.depth = round_up(filter->inputs, SHORTS);
  } else {
    tiling.height = filter->height;
    tiling.width = filter->width;
    const uint32_t part = divide_up(filter->inputs * taps_of(filter), tiling.parts);
    tiling.spacing = tiling.depth = round_up(part, tiling.map_inputs ? SHORTS : DEPTH_STEP);
  }
  tiling.patch_length = square_of(scheme->inputs.from) * tiling.spacing / tiling.parts;
  return tiling;
}

Tiling tiling_for(const Filter *filter) {
  if (suits_winograd(filter, &WINOGRAD, 1)) {
    return sized(&WINOGRAD, filter, (Tiling){map_inputs_winograd, map_outputs_winograd, .pack_panel = pack_winograd});
  }
  if (suits_winograd(filter, &STRIDED, 2)) {
    return sized(&STRIDED, filter, (Tiling){map_inputs_strided, map_outputs_strided, .pack_panel = pack_strided});
  }
  if (suits_strassen(filter)) {
    return sized(&STRASSEN, filter, (Tiling){map_inputs_strassen, map_outputs_strassen, .pack_panel = pack_strassen});
  }
  return sized(&PLAIN, filter, (Tiling){.pack_panel = pack_plain});
}
