// MAP: a formula at each index of strided operands. Views and broadcasting are only strides, so they copy nothing.
//
// Rows are often short, so each formula's loop covers two axes, a block. The other axes choose the block.
#include "formulas.h"
#include "steps.h"

enum {
  PLACES = 4,             // the target, which is place 0, and three operands
  ONE_BITS = 0x3f800000,  // of the float 1
  TILE = 1024,            // the floats that are made contiguous at once
  ENOUGH_ROWS = 8,        // for a block to repay its call
  LONG_TURN = 64,         // the bytes that a cheap formula takes in one turn of its loop
};

// In bytes: from one row to the next, and from one element to the next.
typedef struct {
  uint8_t *at;
  uint32_t pitch, step;
} Place;

typedef struct {
  Place places[PLACES];
  uint32_t rows, count;
} Block;

// Formulas on floats are listed by their number of operands.
INLINE uint32_t operands_of(Formula formula) { return 1 + (formula >= ADD) + (formula >= MULTIPLY_ADD); }

INLINE v128_t apply(Formula formula, v128_t a, v128_t b, v128_t c) {
  switch (formula) {
    case RELU: return wasm_f32x4_pmax(a, wasm_f32x4_splat(0));
    case SIGMOID: return sigmoid(a);
    case TANH: return hyperbolic_tangent(a);
    case EXP: return exponential(a);
    case LOG: return logarithm(a);
    case SQRT: return wasm_f32x4_sqrt(a);
    case ERF: return error_function(a);
    case ABS: return wasm_f32x4_abs(a);
    case FLOOR: return wasm_f32x4_floor(a);
    case SIN: return sines(a, 0);
    case COS: return sines(a, 0.5);
    case ADD: return wasm_f32x4_add(a, b);
    case SUB: return wasm_f32x4_sub(a, b);
    case MUL: return wasm_f32x4_mul(a, b);
    case DIV: return wasm_f32x4_div(a, b);
    case MAXIMUM: return greater_or_nan(a, b);
    case MINIMUM: return wasm_f32x4_neg(greater_or_nan(wasm_f32x4_neg(a), wasm_f32x4_neg(b)));
    case ATAN2: return arctangent(a, b);
    case LESS: return wasm_v128_and(wasm_f32x4_lt(a, b), ALL(1));
    case EQUAL: return wasm_v128_and(wasm_f32x4_eq(a, b), ALL(1));
    case MULTIPLY_ADD: return multiply_add(a, b, c);
    case WHERE: return wasm_v128_bitselect(c, b, wasm_f32x4_eq(a, wasm_f32x4_splat(0)));
    default: return a;
  }
}

// The result at `at` bytes into the rows. `same` stands for the operand at the place `repeated`, if that is not 0.
INLINE v128_t result_at(Formula formula, const uint8_t *const rows[PLACES], uint32_t at, uint32_t repeated,
                        v128_t same) {
  v128_t operands[PLACES] = {0};
  UNROLL for (uint32_t place = 1; place <= operands_of(formula); place++) {
    operands[place] = place == repeated ? same : wasm_v128_load(rows[place] + at);
  }
  return apply(formula, operands[1], operands[2], operands[3]);
}

// These take so few instructions that the loop's own would show.
INLINE bool is_cheap(Formula formula) {
  return formula <= RELU || (formula >= ADD && formula <= DIV) || formula >= LESS;
}

// The floats of each row lie side by side, except that at the place `repeated` one stands for its whole row.
INLINE void map_rows(Formula formula, uint32_t repeated, const Block *block) {
  const Block own = *block;
  const uint32_t bytes = sizeof(float) * own.count;
  uint8_t *to = own.places[0].at;
  const uint8_t *from[PLACES] = {NULL, own.places[1].at, own.places[2].at, own.places[3].at};
  for (uint32_t left = own.rows; left > 0; left--) {
    const v128_t same = repeated ? wasm_v128_load32_splat(from[repeated]) : wasm_f32x4_splat(0);
    uint32_t at = 0;
    for (; is_cheap(formula) && at + LONG_TURN <= bytes; at += LONG_TURN) {
      UNROLL for (uint32_t i = 0; i < LONG_TURN; i += sizeof(v128_t))
          wasm_v128_store(to + at + i, result_at(formula, from, at + i, repeated, same));
    }
    for (; at < bytes; at += sizeof(v128_t))
      store_floats(to + at, result_at(formula, from, at, repeated, same), bytes - at);
    to += own.places[0].pitch;
    UNROLL for (uint32_t place = 1; place < PLACES; place++) from[place] += own.places[place].pitch;
  }
}

// clang-format off
#define ON_FLOATS(X)                                                                            \
  X(COPY) X(RELU) X(SIGMOID) X(TANH) X(EXP) X(LOG) X(SQRT) X(ERF) X(ABS) X(FLOOR) X(SIN) X(COS) \
  X(ADD) X(SUB) X(MUL) X(DIV) X(MAXIMUM) X(MINIMUM) X(ATAN2) X(LESS) X(EQUAL) X(MULTIPLY_ADD) X(WHERE)
// The commonest also have a loop that repeats their second operand, or their only one.
#define REPEATING(X) X(COPY) X(ADD) X(SUB) X(MUL) X(DIV) X(MULTIPLY_ADD)
#define ON_OTHERS(X)                                                                                     \
  X(COPY_BYTE) X(FLOAT_TO_INTEGER) X(INTEGER_WHERE) X(INTEGER_COPY) X(INTEGER_TO_FLOAT) X(INTEGER_LESS)  \
  X(INTEGER_EQUAL) X(INTEGER_ADD) X(INTEGER_SUB) X(INTEGER_MUL) X(INTEGER_DIV) X(INTEGER_REMAINDER)      \
  X(INTEGER_MAXIMUM) X(INTEGER_MINIMUM) X(INTEGER_XOR)
// clang-format on

// Each loop is a function of its own, so that the engine keeps it in registers.
#define DEFINE_PLAIN(formula) \
  static void plain_##formula(const Block *block) { map_rows(formula, 0, block); }
#define DEFINE_REPEATING(formula) \
  static void repeating_##formula(const Block *block) { map_rows(formula, min_u32(operands_of(formula), 2), block); }
ON_FLOATS(DEFINE_PLAIN)
REPEATING(DEFINE_REPEATING)

typedef void Loop(const Block *block);
#define LIST_PLAIN(formula) [formula] = plain_##formula,
#define LIST_REPEATING(formula) [formula] = repeating_##formula,
static Loop *const PLAIN_LOOPS[WHERE + 1] = {ON_FLOATS(LIST_PLAIN)};
static Loop *const REPEATING_LOOPS[WHERE + 1] = {REPEATING(LIST_REPEATING)};

// Copies four floats of each of four rows, to four of each of four columns.
INLINE void transpose_square(const uint8_t *from, uint32_t from_step, uint8_t *to, uint32_t to_step) {
  v128_t lines[4];
  UNROLL for (uint32_t i = 0; i < 4; i++) lines[i] = wasm_v128_load(from + i * from_step);
  const v128_t low[2] = {interleave_low(lines[0], lines[1]), interleave_low(lines[2], lines[3])};
  const v128_t high[2] = {interleave_high(lines[0], lines[1]), interleave_high(lines[2], lines[3])};
  wasm_v128_store(to, wasm_i64x2_shuffle(low[0], low[1], 0, 2));
  wasm_v128_store(to + to_step, wasm_i64x2_shuffle(low[0], low[1], 1, 3));
  wasm_v128_store(to + 2 * to_step, wasm_i64x2_shuffle(high[0], high[1], 0, 2));
  wasm_v128_store(to + 3 * to_step, wasm_i64x2_shuffle(high[0], high[1], 1, 3));
}

// Copies a block of floats with any strides.
static NOINLINE void copy_floats(Place to, Place from, uint32_t rows, uint32_t count) {
  if (to.step == sizeof(float) && from.step <= sizeof(float)) {
    (from.step ? PLAIN_LOOPS : REPEATING_LOOPS)[COPY](&(Block){{to, from, from, from}, rows, count});
  } else if (to.step == sizeof(float) && from.pitch == sizeof(float) && min_u32(rows, count) >= FLOATS) {
    // The last square of each side overlaps the one before.
    for (uint32_t next_row = 0; next_row < rows; next_row += FLOATS) {
      const uint32_t row = min_u32(next_row, rows - FLOATS);
      for (uint32_t next = 0; next < count; next += FLOATS) {
        const uint32_t i = min_u32(next, count - FLOATS);
        transpose_square(from.at + row * sizeof(float) + i * from.step, from.step,
                         to.at + row * to.pitch + i * sizeof(float), to.pitch);
      }
    }
  } else {
    for (; rows > 0; rows--, to.at += to.pitch, from.at += from.pitch) {
      for (uint32_t i = 0; i < count; i++) *(float *)(to.at + i * to.step) = *(const float *)(from.at + i * from.step);
    }
  }
}

// Makes an operand's floats contiguous.
INLINE void load_tile(Place to, Place from, uint32_t rows, uint32_t count) {
  // Whole vectors are worked on, and what the stack held could be subnormal, which is slow.
  for (uint32_t row = 0; count % FLOATS && row < rows; row++) {
    wasm_v128_store(to.at + row * to.pitch + sizeof(float) * (count - count % FLOATS), ALL(1));
  }
  copy_floats(to, from, rows, count);
}

// Runs a loop on the part of a block that starts at `row` and `first`, and has the sizes of `tile`. The places in
// `strided`, a set of bits, go through `buffers`, which still hold the tile before.
INLINE void map_tile(Loop *loop, const Block *block, uint32_t row, uint32_t first, Block tile, uint32_t strided,
                     float buffers[PLACES][TILE]) {
  Place own[PLACES];
  for (uint32_t place = 0; place < PLACES; place++) {
    own[place] = block->places[place];
    own[place].at += row * own[place].pitch + first * own[place].step;
    tile.places[place] = own[place];
    if (!(strided >> place & 1)) continue;
    const bool has_one_row = own[place].pitch == 0;
    const uint32_t pitch = has_one_row ? 0 : sizeof(float) * round_up(tile.count, FLOATS);
    tile.places[place] = (Place){(uint8_t *)buffers[place], pitch, sizeof(float)};
    // The buffer already holds a row that repeats down the block, or a single value that repeats all over it.
    const bool is_there = has_one_row && (row > 0 || (own[place].step == 0 && first > 0));
    if (place > 0 && !is_there) load_tile(tile.places[place], own[place], has_one_row ? 1 : tile.rows, tile.count);
  }
  loop(&tile);
  if (strided & 1) copy_floats(own[0], tile.places[0], tile.rows, tile.count);
}

static NOINLINE void map_tiles(Loop *loop, const Block *block, uint32_t strided) {
  _Alignas(16) float buffers[PLACES][TILE];
  for (uint32_t first = 0; first < block->count; first += TILE) {
    Block tile = {.count = min_u32(block->count - first, TILE)};
    for (uint32_t row = 0; row < block->rows; row += tile.rows) {
      tile.rows = min_u32(block->rows - row, TILE / round_up(tile.count, FLOATS));
      map_tile(loop, block, row, first, tile, strided, buffers);
    }
  }
}

INLINE void map_floats(Formula formula, const Block *block) {
  if (formula == COPY) {
    copy_floats(block->places[0], block->places[1], block->rows, block->count);
    return;
  }
  const bool repeats = REPEATING_LOOPS[formula] && block->places[2].step == 0;
  uint32_t strided = 0;
  for (uint32_t place = 0; place <= operands_of(formula); place++) {
    const bool is_contiguous = block->places[place].step == sizeof(float);
    const bool is_repeated = repeats && place == 2;
    strided |= (uint32_t)(!is_contiguous && !is_repeated) << place;
  }
  Loop *const loop = (repeats ? REPEATING_LOOPS : PLAIN_LOOPS)[formula];
  if (strided) {
    map_tiles(loop, block, strided);
  } else {
    loop(block);
  }
}

// As in Python, the quotient is rounded down and the remainder has the divisor's sign. `b` is not 0.
static int64_t divide(int64_t a, int64_t b, bool gives_remainder) {
  if (b == -1) return gives_remainder ? 0 : (int64_t)(0 - (uint64_t)a);
  const int64_t remainder = a % b;
  const bool is_over = remainder != 0 && (remainder < 0) != (b < 0);
  return gives_remainder ? remainder + (is_over ? b : 0) : a / b - is_over;
}

// Unsigned arithmetic wraps around, as PyTorch's does.
INLINE int64_t combine(Formula formula, int64_t a, int64_t b) {
  switch (formula) {
    case INTEGER_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case INTEGER_SUB: return (int64_t)((uint64_t)a - (uint64_t)b);
    case INTEGER_MUL: return (int64_t)((uint64_t)a * (uint64_t)b);
    case INTEGER_DIV: return divide(a, b, false);
    case INTEGER_REMAINDER: return divide(a, b, true);
    case INTEGER_MAXIMUM: return a > b ? a : b;
    case INTEGER_MINIMUM: return a < b ? a : b;
    case INTEGER_XOR: return a ^ b;
    default: return a;
  }
}

INLINE embag_status map_scalars(Formula formula, const Block *block, uint32_t row) {
  const Place *const places = block->places;
  uint8_t *to = places[0].at + row * places[0].pitch;
  const uint8_t *a = places[1].at + row * places[1].pitch;
  const uint8_t *b = places[2].at + row * places[2].pitch;
  const uint8_t *c = places[3].at + row * places[3].pitch;
  const uint32_t steps[PLACES] = {places[0].step, places[1].step, places[2].step, places[3].step};
  for (uint32_t left = block->count; left > 0; left--, to += steps[0], a += steps[1], b += steps[2], c += steps[3]) {
    switch (formula) {
      case COPY_BYTE: *to = *a; break;
      case FLOAT_TO_INTEGER: *(int64_t *)to = __builtin_wasm_trunc_saturate_s_i64_f32(*(const float *)a); break;
      case INTEGER_WHERE: *(int64_t *)to = *(const int64_t *)(*(const float *)a != 0 ? b : c); break;
      case INTEGER_TO_FLOAT: *(float *)to = (float)*(const int64_t *)a; break;
      case INTEGER_LESS: *(uint32_t *)to = ONE_BITS * (*(const int64_t *)a < *(const int64_t *)b); break;
      case INTEGER_EQUAL: *(uint32_t *)to = ONE_BITS * (*(const int64_t *)a == *(const int64_t *)b); break;
      default:
        if ((formula == INTEGER_DIV || formula == INTEGER_REMAINDER) && *(const int64_t *)b == 0) {
          return EMBAG_DIVIDES_BY_ZERO;
        }
        *(int64_t *)to = combine(formula, *(const int64_t *)a, *(const int64_t *)b);
    }
  }
  return EMBAG_OK;
}

#define SCALAR_CASE(formula) \
  case formula: status = map_scalars(formula, block, row); break;

static NOINLINE embag_status map_others(Formula formula, const Block *block) {
  embag_status status = EMBAG_OK;
  for (uint32_t row = 0; row < block->rows && !status; row++) {
    switch (formula) {
      ON_OTHERS(SCALAR_CASE)
      default: break;
    }
  }
  return status;
}

// Of the axes other than `taken`: the last that is at least `enough` long, or else the longest.
INLINE uint32_t choose_axis(const uint32_t *sizes, uint32_t rank, uint32_t taken, uint32_t enough) {
  uint32_t best = taken;
  for (uint32_t axis = rank; axis-- > 0;) {
    if (axis != taken && (best == taken || (sizes[best] < enough && sizes[axis] > sizes[best]))) best = axis;
  }
  return best;
}

NOINLINE embag_status map(const Mapping *job, uint32_t samples) {
  const Strided *const places[PLACES] = {&job->target, &job->a, &job->b, &job->c};
  const uint32_t rank = job->rank;
  uint32_t sizes[MAX_AXES];
  UNROLL for (uint32_t axis = 0; axis < MAX_AXES; axis++) sizes[axis] = job->sizes[axis];
  sizes[0] *= samples;

  Block block;
  const uint32_t along = choose_axis(sizes, rank, rank, FLOATS);
  block.count = sizes[along];
  sizes[along] = 1;
  const uint32_t down = choose_axis(sizes, rank, along, ENOUGH_ROWS);
  block.rows = sizes[down];
  sizes[down] = 1;
  UNROLL for (uint32_t place = 0; place < PLACES; place++) {
    block.places[place] = (Place){places[place]->data, places[place]->strides[down], places[place]->strides[along]};
  }

  uint32_t index[MAX_AXES] = {0};
  for (;;) {
    if (job->formula <= WHERE) {
      map_floats(job->formula, &block);
    } else if (map_others(job->formula, &block)) {
      return EMBAG_DIVIDES_BY_ZERO;
    }
    // On to the next block, as an odometer turns.
    uint32_t axis = rank;
    for (;;) {
      if (axis-- == 0) return EMBAG_OK;
      if (++index[axis] < sizes[axis]) break;
      index[axis] = 0;
    }
    UNROLL for (uint32_t place = 0; place < PLACES; place++) {
      uint32_t offset = 0;
      for (uint32_t each = 0; each < rank; each++) offset += index[each] * places[place]->strides[each];
      block.places[place].at = (uint8_t *)places[place]->data + offset;
    }
  }
}
