// The fields of a table: checking one from a file, and testing it for a `where`.
#include "pieces.h"

enum {
  PIECE = 8192,   // the ids that are tested at once
  FEW_KEYS = 12,  // comparing with each of so many is quicker than a binary search
  NULL_BIT = 31,  // of a signature
};

typedef struct {
  int32_t start;
  int32_t end;
} span;

// What a value must be, in the forms that the loops need.
typedef struct {
  const double *keys;
  uint32_t count;
  v128_t takes_null;
  v128_t signature;       // a list can match only if its own has one of these bits
  v128_t lows[FEW_KEYS];  // each key in every lane, as the field holds it
  v128_t highs[FEW_KEYS];
} test;

static const uint8_t CELL_BYTES[] = {[EMBAG_NUMBER] = 8, [EMBAG_BOOLEAN] = 1, [EMBAG_STRING] = 4, [EMBAG_LIST] = 8};

// Ones if the value is among the keys.
INLINE int32_t search_keys(const test *wanted, double value) {
  const double *key = wanted->keys;
  for (uint32_t left = wanted->count; left > 1; left -= left / 2) key += key[left / 2] <= value ? left / 2 : 0;
  return -(*key == value);
}

// Each of these gives ones in the lanes that match. `count` is the test's.
INLINE v128_t match_numbers(const test *wanted, uint32_t count, v128_t numbers) {
  v128_t hits = wasm_v128_and(wasm_f64x2_ne(numbers, numbers), wanted->takes_null);
  if (count > FEW_KEYS) {
    return wasm_v128_or(hits, wasm_i64x2_make(search_keys(wanted, wasm_f64x2_extract_lane(numbers, 0)),
                                              search_keys(wanted, wasm_f64x2_extract_lane(numbers, 1))));
  }
  for (uint32_t i = 0; i < count; i++) {
    const v128_t is_within =
        wasm_v128_and(wasm_f64x2_ge(numbers, wanted->lows[i]), wasm_f64x2_le(numbers, wanted->highs[i]));
    hits = wasm_v128_or(hits, is_within);
  }
  return hits;
}

INLINE v128_t match_codes(const test *wanted, uint32_t count, v128_t codes) {
  v128_t hits = wasm_v128_and(wasm_i32x4_shr(codes, 31), wanted->takes_null);
  if (count > FEW_KEYS) {
    return wasm_v128_or(hits, wasm_i32x4_make(search_keys(wanted, wasm_i32x4_extract_lane(codes, 0)),
                                              search_keys(wanted, wasm_i32x4_extract_lane(codes, 1)),
                                              search_keys(wanted, wasm_i32x4_extract_lane(codes, 2)),
                                              search_keys(wanted, wasm_i32x4_extract_lane(codes, 3))));
  }
  for (uint32_t i = 0; i < count; i++) hits = wasm_v128_or(hits, wasm_i32x4_eq(codes, wanted->lows[i]));
  return hits;
}

INLINE v128_t match_booleans(const test *wanted, uint32_t count, v128_t booleans) {
  v128_t hits = wasm_v128_and(wasm_i8x16_lt(booleans, wasm_i8x16_splat(0)), wanted->takes_null);
  for (uint32_t i = 0; i < count; i++) hits = wasm_v128_or(hits, wasm_i8x16_eq(booleans, wanted->lows[i]));
  return hits;
}

// Most lists have at most four items, and then no branch depends on the data.
INLINE bool match_list(const test *wanted, const int32_t *items, span list) {
  const uint32_t count = wanted->count;
  uint32_t lanes = 0;
  int32_t at = list.start;
  for (; list.end - at > 4; at += 4) {
    lanes |= wasm_i32x4_bitmask(match_codes(wanted, count, wasm_v128_load(items + at)));
  }
  lanes |= wasm_i32x4_bitmask(match_codes(wanted, count, wasm_v128_load(items + at))) & ((1U << (list.end - at)) - 1);
  return lanes | (list.start >> 31 & wasm_i32x4_extract_lane(wanted->takes_null, 0));
}

// Four cells of numbers or of strings, or four signatures, as 32-bit lanes.
INLINE v128_t match_four(const test *wanted, uint32_t count, embag_kind kind, const uint8_t *cells) {
  const v128_t first = wasm_v128_load(cells);
  if (kind == EMBAG_LIST) return wasm_i32x4_ne(wasm_v128_and(first, wanted->signature), wasm_i32x4_splat(0));
  if (kind == EMBAG_STRING) return match_codes(wanted, count, first);
  return wasm_i32x4_shuffle(match_numbers(wanted, count, first),
                            match_numbers(wanted, count, wasm_v128_load(cells + 16)), 0, 2, 4, 6);
}

INLINE v128_t match_sixteen(const test *wanted, uint32_t count, embag_kind kind, const uint8_t *cells, uint32_t at) {
  if (kind == EMBAG_BOOLEAN) return match_booleans(wanted, count, wasm_v128_load(cells + at));
  v128_t fours[4];
  UNROLL for (uint32_t i = 0; i < 4; i++) {
    fours[i] = match_four(wanted, count, kind, cells + (at + 4 * i) * (kind == EMBAG_NUMBER ? 8 : 4));
  }
  return wasm_i8x16_narrow_i16x8(wasm_i16x8_narrow_i32x4(fours[0], fours[1]),
                                 wasm_i16x8_narrow_i32x4(fours[2], fours[3]));
}

// A byte of ones for each cell that matches, in whole vectors. The commonest test, of one key or range, has a loop of
// its own.
INLINE void match_cells(const test *wanted, embag_kind kind, const uint8_t *cells, uint32_t length, uint8_t *hits) {
  if (kind == EMBAG_LIST || (wanted->count == 1 && !wasm_v128_any_true(wanted->takes_null))) {
    const test one = {.signature = wanted->signature, .lows = {wanted->lows[0]}, .highs = {wanted->highs[0]}};
    for (uint32_t i = 0; i < length; i += 16) wasm_v128_store(hits + i, match_sixteen(&one, 1, kind, cells, i));
  } else {
    for (uint32_t i = 0; i < length; i += 16) {
      wasm_v128_store(hits + i, match_sixteen(wanted, wanted->count, kind, cells, i));
    }
  }
}

// For lists, it takes their signatures.
static NOINLINE void match_piece(const test *wanted, embag_kind kind, const uint8_t *cells, uint32_t length,
                                 uint8_t *hits) {
  if (kind == EMBAG_NUMBER) match_cells(wanted, EMBAG_NUMBER, cells, length, hits);
  if (kind == EMBAG_BOOLEAN) match_cells(wanted, EMBAG_BOOLEAN, cells, length, hits);
  if (kind == EMBAG_STRING) match_cells(wanted, EMBAG_STRING, cells, length, hits);
  if (kind == EMBAG_LIST) match_cells(wanted, EMBAG_LIST, cells, length, hits);
}

// Clears the hits of the lists that do not match after all.
static NOINLINE void confirm_lists(const test *wanted, const int32_t *items, const span *lists, uint32_t length,
                                   uint8_t *hits) {
  for (uint32_t i = 0; i < length; i += 16) {
    uint32_t lanes = wasm_i8x16_bitmask(wasm_v128_load(hits + i)) & ((1U << min_u32(length - i, 16)) - 1);
    for (; lanes; lanes &= lanes - 1) {
      const uint32_t at = i + __builtin_ctz(lanes);
      hits[at] = -match_list(wanted, items, lists[at]);
    }
  }
}

// Turns a piece's hits into its part of `out`.
static NOINLINE void write_piece(const embag_filtering *job, uint32_t first, uint32_t length, uint8_t *hits) {
  _Alignas(16) uint8_t other[PIECE];
  const v128_t flip = wasm_i8x16_splat(job->is_negated ? -1 : 0);
  if (is_present(&job->among)) {
    read_array(&job->among, first, length, other);
  } else {
    __builtin_memset(other, 1, length);
  }
  for (uint32_t i = 0; i < length; i += 16) {
    wasm_v128_store(hits + i, wasm_v128_and(wasm_v128_xor(wasm_v128_load(hits + i), flip), wasm_v128_load(other + i)));
  }
  if (job->joins) {
    read_array(&job->out, first, length, other);
    for (uint32_t i = 0; i < length; i += 16) {
      wasm_v128_store(hits + i, wasm_v128_or(wasm_v128_load(hits + i), wasm_v128_load(other + i)));
    }
  }
  write_array(&job->out, first, length, hits);
}

static COMPACT void open_test(test *wanted, const embag_filtering *job, double *keys) {
  read_array(&job->keys, 0, job->keys.length, keys);
  wanted->keys = keys;
  wanted->count = job->is_range ? 1 : job->keys.length / sizeof(double);
  wanted->takes_null = wasm_i32x4_splat(job->takes_null ? -1 : 0);
  uint32_t signature = job->takes_null ? 1U << NULL_BIT : 0;
  for (uint32_t i = 0; job->field.kind == EMBAG_LIST && i < wanted->count; i++) {
    signature |= 1U << (uint32_t)keys[i] % NULL_BIT;
  }
  wanted->signature = wasm_u32x4_splat(signature);
  for (uint32_t i = 0; i < min_u32(wanted->count, FEW_KEYS); i++) {
    wanted->lows[i] = job->field.kind == EMBAG_NUMBER    ? wasm_f64x2_splat(keys[i])
                      : job->field.kind == EMBAG_BOOLEAN ? wasm_i8x16_splat((int8_t)keys[i])
                                                         : wasm_i32x4_splat((int32_t)keys[i]);
    wanted->highs[i] = wasm_f64x2_splat(keys[i + job->is_range]);
  }
}

// Copies the cells of some of the job's ids, one after another.
static NOINLINE void pick_cells(const embag_filtering *job, uint32_t first, uint32_t length, uint8_t *cells) {
  uint32_t ids[PIECE];
  const uint32_t size = CELL_BYTES[job->field.kind];
  read_array(&job->ids, first, length, ids);
  // A cell that is shorter than 8 bytes brings others along, which the next overwrites.
  for (uint32_t i = 0; i < length; i++) __builtin_memcpy(cells + i * size, job->field.values + ids[i] * size, 8);
}

EXPORT("filter") COMPACT embag_status embag_filter(const embag_filtering *job) {
  double keys[EMBAG_MAX_FILTER_KEYS];
  _Alignas(16) uint8_t picked[PIECE * sizeof(double)];
  _Alignas(16) uint8_t hits[PIECE];
  const embag_field *field = &job->field;
  test wanted;
  open_test(&wanted, job, keys);
  for (uint32_t first = 0; first < job->out.length; first += PIECE) {
    const uint32_t length = min_u32(job->out.length - first, PIECE);
    const bool picks = is_present(&job->ids);
    if (picks) pick_cells(job, first, length, picked);
    const uint8_t *cells = picks ? picked : field->values + first * CELL_BYTES[field->kind];
    if (field->kind != EMBAG_LIST) {
      match_piece(&wanted, field->kind, cells, length, hits);
    } else if (picks) {
      __builtin_memset(hits, -1, length);
      confirm_lists(&wanted, field->items, (const span *)cells, length, hits);
    } else {
      match_piece(&wanted, EMBAG_LIST, (const uint8_t *)(field->signatures + first), length, hits);
      // With so few strings, each has a bit of its own.
      if (field->string_count > NULL_BIT) confirm_lists(&wanted, field->items, (const span *)cells, length, hits);
    }
    write_piece(job, first, length, hits);
  }
  return EMBAG_OK;
}

EXPORT("signLists") COMPACT embag_status embag_sign_lists(const embag_signing *job) {
  const embag_field *field = &job->field;
  window ids;
  open_window(&ids, &job->ids);
  const uint32_t count = is_present(&job->ids) ? job->ids.length : field->rows;
  for (uint32_t i = 0; i < count; i++) {
    const uint32_t id = is_present(&job->ids) ? (uint32_t)integer_at(&ids, i) : i;
    const span list = ((const span *)field->values)[id];
    uint32_t signature = list.start < 0 ? 1U << NULL_BIT : 0;
    for (int32_t at = list.start; at < list.end; at++) signature |= 1U << (uint32_t)field->items[at] % NULL_BIT;
    field->signatures[id] = signature;
  }
  return EMBAG_OK;
}

// Whether each code is at least `least` and below `end`.
static bool are_within(const int32_t *codes, uint32_t count, int32_t least, int32_t end) {
  bool all = true;
  for (uint32_t i = 0; i < count; i++) all &= codes[i] >= least && codes[i] < end;
  return all;
}

EXPORT("checkField") COMPACT bool embag_check_field(const embag_field *field) {
  const int32_t strings = (int32_t)field->string_count;
  if (field->kind == EMBAG_STRING) return are_within((const int32_t *)field->values, field->rows, -1, strings);
  for (uint32_t id = 0; field->kind == EMBAG_BOOLEAN && id < field->rows; id++) {
    if ((uint8_t)(field->values[id] + 1) > 2) return false;
  }
  int32_t used = 0;
  for (uint32_t id = 0; field->kind == EMBAG_LIST && id < field->rows; id++) {
    const span list = ((const span *)field->values)[id];
    if (list.start == -1 && list.end == -1) continue;
    if (list.start < used || list.end < list.start || (uint32_t)list.end > field->item_count) return false;
    used = list.end;
  }
  return are_within(field->items, field->item_count, 0, strings);
}
