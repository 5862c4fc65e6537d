// MAP: a formula at each index of strided operands. Views and broadcasting are only strides, so they copy nothing.
#include "formulas.h"
#include "steps.h"

enum { PLACES = 4, STRETCH = 256 };  // the target and three operands; the floats that are gathered at once

// A row of elements. Place 0 is the target.
typedef struct {
  uint8_t *at[PLACES];
  uint32_t step[PLACES];
} Row;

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
    case WHERE: return wasm_v128_bitselect(b, c, wasm_f32x4_ne(a, wasm_f32x4_splat(0)));
    default: return a;
  }
}

// Here each step is a vector's, or 0 for a vector that is repeated.
INLINE void map_vectors_as(Formula formula, const Row *vectors, uint32_t count) {
  Row row = *vectors;
  for (uint32_t left = sizeof(float) * count;; left -= sizeof(v128_t)) {
    const v128_t value =
        apply(formula, wasm_v128_load(row.at[1]), wasm_v128_load(row.at[2]), wasm_v128_load(row.at[3]));
    if (left <= sizeof(v128_t)) {
      store_within(row.at[0], value, left);
      return;
    }
    wasm_v128_store(row.at[0], value);
    row.at[0] += sizeof(v128_t);
    UNROLL for (uint32_t place = 1; place < PLACES; place++) row.at[place] += row.step[place];
  }
}

#define AS(formula) \
  case formula: map_vectors_as(formula, row, count); break;

static NOINLINE void map_vectors(Formula formula, const Row *row, uint32_t count) {
  switch (formula) {
    // clang-format off
    AS(RELU) AS(SIGMOID) AS(TANH) AS(EXP) AS(LOG) AS(SQRT) AS(ERF) AS(ABS) AS(FLOOR) AS(SIN) AS(COS)
    AS(ADD) AS(SUB) AS(MUL) AS(DIV) AS(MAXIMUM) AS(MINIMUM) AS(ATAN2) AS(LESS) AS(EQUAL) AS(WHERE)
        // clang-format on
        default : map_vectors_as(COPY, row, count);
  }
}

INLINE uint32_t operands_of(Formula formula) { return 1 + (formula >= ADD) + (formula == WHERE); }

// Copies `length` floats that lie `step` bytes apart, or the one that stands for all of them.
INLINE void gather_floats(const uint8_t *from, uint32_t step, uint32_t length, float *to) {
  // Whole vectors are worked on, and what the stack held could be subnormal, which is slow.
  wasm_v128_store(to + (step ? (length - 1) & ~3U : 0), wasm_v128_load32_splat(from));
  for (uint32_t i = 0; step && i < length; i++) to[i] = *(const float *)(from + i * step);
}

// Brings what is not side by side into vectors, a stretch at a time.
static void map_floats(Formula formula, const Row *row, uint32_t count) {
  _Alignas(16) float gathered[PLACES][STRETCH];
  const uint32_t operands = operands_of(formula);
  bool gathers = false;
  for (uint32_t place = 0; place <= operands; place++) gathers |= row->step[place] > sizeof(float);

  for (uint32_t done = 0, length = 0; done < count; done += length) {
    length = gathers ? min_u32(count - done, STRETCH) : count;
    Row vectors = {.at = {NULL, row->at[1], row->at[1], row->at[1]}};
    for (uint32_t place = 0; place <= operands; place++) {
      const uint32_t step = row->step[place];
      uint8_t *const from = row->at[place] + done * step;
      vectors.at[place] = step == sizeof(float) ? from : (uint8_t *)gathered[place];
      vectors.step[place] = step ? sizeof(v128_t) : 0;
      if (place > 0 && step != sizeof(float)) gather_floats(from, step, length, gathered[place]);
    }
    map_vectors(formula, &vectors, length);
    for (uint32_t i = 0; row->step[0] != sizeof(float) && i < length; i++) {
      __builtin_memcpy(row->at[0] + (done + i) * row->step[0], gathered[0] + i, sizeof(float));
    }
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
static int64_t combine(Formula formula, int64_t a, int64_t b) {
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

static NOINLINE embag_status map_others(Formula formula, const Row *row, uint32_t count) {
  for (uint32_t i = 0; i < count; i++) {
    void *const target = row->at[0] + i * row->step[0];
    const void *const first = row->at[1] + i * row->step[1];
    const int64_t *const a = formula >= INTEGER_COPY ? first : NULL;
    const void *const b = row->at[2] + i * row->step[2];
    const void *const c = row->at[3] + i * row->step[3];
    switch (formula) {
      case COPY_BYTE: *(uint8_t *)target = *(const uint8_t *)first; break;
      case FLOAT_TO_INTEGER: *(int64_t *)target = __builtin_wasm_trunc_saturate_s_i64_f32(*(const float *)first); break;
      case INTEGER_WHERE: *(int64_t *)target = *(const int64_t *)(*(const float *)first != 0 ? b : c); break;
      case INTEGER_TO_FLOAT: *(float *)target = (float)*a; break;
      case INTEGER_LESS: *(float *)target = (float)(*a < *(const int64_t *)b); break;
      case INTEGER_EQUAL: *(float *)target = (float)(*a == *(const int64_t *)b); break;
      default:
        if ((formula == INTEGER_DIV || formula == INTEGER_REMAINDER) && *(const int64_t *)b == 0) {
          return EMBAG_DIVIDES_BY_ZERO;
        }
        *(int64_t *)target = combine(formula, *(const int64_t *)first, *(const int64_t *)b);
    }
  }
  return EMBAG_OK;
}

NOINLINE embag_status map(const Mapping *job, uint32_t samples) {
  const Strided *const places[PLACES] = {&job->target, &job->a, &job->b, &job->c};
  const uint32_t last = job->rank - 1;
  const uint32_t first_size = job->sizes[0] * samples;
  const uint32_t count = last == 0 ? first_size : job->sizes[last];
  Row row;
  UNROLL for (uint32_t place = 0; place < PLACES; place++) {
    row.at[place] = places[place]->data;
    row.step[place] = places[place]->strides[last];
  }

  uint32_t index[MOST_AXES] = {0};
  for (;;) {
    if (job->formula <= WHERE) {
      map_floats(job->formula, &row, count);
    } else if (map_others(job->formula, &row, count)) {
      return EMBAG_DIVIDES_BY_ZERO;
    }
    // On to the next row, as an odometer turns.
    for (uint32_t axis = last;;) {
      if (axis-- == 0) return EMBAG_OK;
      const uint32_t size = axis == 0 ? first_size : job->sizes[axis];
      const bool wraps = ++index[axis] == size;
      UNROLL for (uint32_t place = 0; place < PLACES; place++) {
        const uint32_t stride = places[place]->strides[axis];
        row.at[place] = wraps ? row.at[place] - (size - 1) * stride : row.at[place] + stride;
      }
      if (!wraps) break;
      index[axis] = 0;
    }
  }
}
