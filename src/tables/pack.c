// Builds rows in PyTorch's layout, a piece at a time, from floats, from bare codes or from TorchRec's rows. Each piece
// then enters the table as any other bytes do, through admit_rows.
#include "pieces.h"
#include "range.h"

// Some rows on their way into a table.
typedef struct {
  embag_table *table;
  uint32_t first;
  uint32_t count;
  float *stage;  // what was read for them
  float scales[MAX_PIECE_ROWS + 3];
  float biases[MAX_PIECE_ROWS + 3];
  float per_steps[MAX_PIECE_ROWS + 3];
  float leasts[MAX_PIECE_ROWS];
  float greatests[MAX_PIECE_ROWS];
} piece;

// Fills the table's rows from `first` to `end`, having `fill` read and store each piece.
static COMPACT embag_status fill_rows(embag_table *table, uint32_t first, uint32_t end,
                                      embag_status (*fill)(const void *job, piece *rows), const void *job) {
  _Alignas(CACHE_LINE) float stage[STAGE_FLOATS];
  piece rows;
  rows.table = table;
  rows.stage = stage;
  for (rows.first = first; rows.first < end; rows.first += rows.count) {
    rows.count = min_u32(end - rows.first, piece_rows(table->dim));
    const embag_status status = fill(job, &rows);
    if (status) return status;
  }
  __builtin_memset(stored_row(table, table->stored_rows), 0, EMBAG_TABLE_SLACK);
  return EMBAG_OK;
}

// Joins each pair of bytes, which hold `width` bits each, into one of the low 8 bytes.
INLINE v128_t join_fields(v128_t v, uint32_t width) {
  const v128_t joined = wasm_v128_and(wasm_v128_or(v, wasm_u16x8_shr(v, 8 - width)), wasm_u16x8_splat(0xff));
  return wasm_u8x16_narrow_i16x8(joined, joined);
}

// Stores a GROUP of codes, given one a byte. It may write a whole vector, so rows are filled in order.
INLINE void store_codes(uint32_t bits, uint8_t *row, uint32_t column, v128_t codes) {
  if (bits == 2) codes = join_fields(codes, 2);
  if (bits <= 4) codes = join_fields(codes, 4);
  wasm_v128_store(row + group_offset(bits, column), codes);
}

// Stores the piece's scales and biases, and admits its rows.
static NOINLINE embag_status finish_piece(const piece *rows) {
  embag_table *table = rows->table;
  const uint32_t first = rows->first;
  const uint32_t count = rows->count;
  uint8_t *to = stored_row(table, first) + code_bytes(table->bits, table->dim);
  for (uint32_t i = 0; i < count; i++, to += table->row_bytes) {
    const v128_t pair = wasm_v128_load32_lane(rows->biases + i, wasm_v128_load32_zero(rows->scales + i), 1);
    if (!store_affine(table->bits, to, pair)) return fault(EMBAG_ROW_OVERFLOW, NULL, first + i);
  }
  return admit_rows(table, first, count) ? EMBAG_ROW_OVERFLOW : EMBAG_OK;
}

// From floats

// The least and the greatest of each of four rows, from integer comparisons of their bits, which unlike float ones are
// quick and drop no NaN. As a signed integer the greatest positive float is highest; as an unsigned one the most
// negative float is; and in a row of one sign, the float nearest zero is lowest.
INLINE void find_four_extremes(const float *row, uint32_t dim, uint32_t count, v128_t *least, v128_t *greatest) {
  const uint32_t whole = (dim - 1) & ~7U;
  v128_t positives[4] = {0};
  v128_t negatives[4] = {0};
  v128_t smallests[4] = {0};
  for (uint32_t i = 0; i < count; i++, row += dim) {
    const v128_t start = wasm_v128_load32_splat(row);
    v128_t front = wasm_v128_bitselect(wasm_v128_load(row + whole), start, prefix_mask(4 * (dim - whole), 0));
    v128_t back = wasm_v128_bitselect(wasm_v128_load(row + whole + 4), start, prefix_mask(4 * (dim - whole), 1));
    v128_t positive = start;
    v128_t negative = start;
    v128_t smallest = start;
    for (uint32_t column = 0;; column += 8) {
      positive = wasm_i32x4_max(positive, wasm_i32x4_max(front, back));
      negative = wasm_u32x4_max(negative, wasm_u32x4_max(front, back));
      smallest = wasm_u32x4_min(smallest, wasm_u32x4_min(front, back));
      if (column == whole) break;
      front = wasm_v128_load(row + column);
      back = wasm_v128_load(row + column + 4);
    }
    positives[i] = positive;
    negatives[i] = negative;
    smallests[i] = smallest;
  }
  const v128_t positive = fold_each(wasm_i32x4_max, positives);
  const v128_t negative = fold_each(wasm_u32x4_max, negatives);
  const v128_t smallest = fold_each(wasm_u32x4_min, smallests);
  *least = wasm_v128_bitselect(negative, smallest, wasm_i32x4_shr(negative, 31));
  *greatest = wasm_v128_bitselect(smallest, positive, wasm_i32x4_shr(positive, 31));
}

// Fills leasts and greatests, and returns whether they are all finite.
static NOINLINE bool find_extremes(piece *rows) {
  const uint32_t dim = rows->table->dim;
  const uint32_t count = rows->count;
  v128_t unsound = wasm_i32x4_splat(0);
  for (uint32_t i = 0; i < count; i += 4) {
    v128_t least;
    v128_t greatest;
    find_four_extremes(rows->stage + i * dim, dim, min_u32(count - i, 4), &least, &greatest);
    wasm_v128_store(rows->leasts + i, least);
    wasm_v128_store(rows->greatests + i, greatest);
    unsound = wasm_v128_or(unsound, wasm_v128_or(not_finite(least), not_finite(greatest)));
  }
  return !wasm_v128_any_true(unsound);
}

// The grid of the row at `i` in the first lane, and unless `least_error` those of the next three in the others.
static grid choose_grid(const embag_packing *job, const piece *rows, uint32_t i) {
  const embag_table *table = job->table;
  if (job->values.type == EMBAG_I8 && table->bits == 8) {
    return (grid){wasm_f32x4_splat(1), wasm_f32x4_splat(INT8_MIN), wasm_f32x4_splat(1)};
  }
  return job->least_error
             ? fit_row(table->bits, rows->stage + i * table->dim, table->dim, rows->leasts[i], rows->greatests[i])
             : span_extremes(table->bits, wasm_v128_load(rows->leasts + i), wasm_v128_load(rows->greatests + i));
}

static void choose_grids(const embag_packing *job, piece *rows) {
  for (uint32_t i = 0; i < rows->count; i += job->least_error ? 1 : 4) {
    const grid lanes = choose_grid(job, rows, i);
    wasm_v128_store(rows->scales + i, lanes.scale);
    wasm_v128_store(rows->biases + i, lanes.bias);
    wasm_v128_store(rows->per_steps + i, lanes.per_step);
  }
}

INLINE void encode_rows_as(uint32_t bits, const piece *rows) {
  const uint32_t dim = rows->table->dim;
  const uint32_t row_bytes = rows->table->row_bytes;
  const uint32_t count = rows->count;
  uint8_t *row = stored_row(rows->table, rows->first);
  const float *values = rows->stage;
  const v128_t shifter = opaque_splat(SHIFTER_BITS);
  for (uint32_t i = 0; i < count; i++, row += row_bytes, values += dim) {
    const v128_t bias = wasm_v128_load32_splat(rows->biases + i);
    const v128_t per_step = wasm_v128_load32_splat(rows->per_steps + i);
    for (uint32_t column = 0; column < dim; column += GROUP) {
      v128_t steps[4];
      UNROLL for (uint32_t part = 0; part < 4; part++) {
        const v128_t value = wasm_v128_load(values + column + 4 * part);
        steps[part] = round_by(shifter, wasm_f32x4_mul(wasm_f32x4_sub(value, bias), per_step));
      }
      // Narrowing saturates, which clamps to 0 and 255.
      v128_t codes = wasm_u8x16_narrow_i16x8(wasm_i16x8_narrow_i32x4(steps[0], steps[1]),
                                             wasm_i16x8_narrow_i32x4(steps[2], steps[3]));
      if (bits < 8) codes = wasm_u8x16_min(codes, wasm_u8x16_splat((uint8_t)largest_code(bits)));
      store_codes(bits, row, column, codes);
    }
  }
}

static NOINLINE void encode_rows(const piece *rows) { BY_CODE_BITS(rows->table->bits, encode_rows_as, rows); }

static NOINLINE embag_status store_floats(embag_table *table, uint32_t first, uint32_t count, const float *stage) {
  uint8_t *to = stored_row(table, first);
  const uint32_t values = count * table->dim;
  if (table->bits == 32) __builtin_memcpy(to, stage, values * sizeof(float));
  for (uint32_t i = 0; table->bits == 16 && i < values; i += 4) {
    v128_t four = round_to_half(wasm_v128_load(stage + i));
    const uint32_t beyond = wasm_i32x4_bitmask(beyond_half(four));
    if (beyond && i + (uint32_t)__builtin_ctz(beyond) < values) {
      return fault(EMBAG_ROW_OVERFLOW, NULL, first + (i + (uint32_t)__builtin_ctz(beyond)) / table->dim);
    }
    four = to_bottom_halves(four);
    wasm_v128_store64_lane(to + 2 * i, wasm_u16x8_narrow_i32x4(four, four), 0);
  }
  return EMBAG_OK;
}

static COMPACT embag_status pack_floats(const void *given, piece *rows) {
  const embag_packing *job = given;
  const uint32_t start = (rows->first - job->first) * job->table->dim;
  const uint32_t count = rows->count * job->table->dim;
  const bool codes = has_codes(job->table->bits);
  read_floats(&job->values, start, count, rows->stage);
  if (!codes || !find_extremes(rows)) {
    const uint32_t finite = first_not_finite(rows->stage, count);
    if (finite < count) return fault(EMBAG_NOT_FINITE, &job->values, start + finite);
  }
  if (!codes) return store_floats(job->table, rows->first, rows->count, rows->stage);
  choose_grids(job, rows);
  encode_rows(rows);
  return finish_piece(rows);
}

EXPORT("pack") COMPACT embag_status embag_pack(const embag_packing *job) {
  return fill_rows(job->table, job->first, job->first + job->values.length / job->table->dim, pack_floats, job);
}

// From codes

static NOINLINE embag_status copy_codes(const embag_array *given, const piece *rows) {
  embag_table *table = rows->table;
  const uint32_t first = rows->first;
  const uint32_t count = rows->count;
  const uint32_t dim = table->dim;
  const v128_t largest = wasm_u8x16_splat((uint8_t)largest_code(table->bits));
  const uint8_t *from = (const uint8_t *)rows->stage;
  read_array(given, first * dim, count * dim, rows->stage);
  for (uint32_t row = first; row < first + count; row++, from += dim) {
    for (uint32_t column = 0; column < dim; column += GROUP) {
      const v128_t codes = wasm_v128_and(wasm_v128_load(from + column), prefix_mask(min_u32(dim - column, GROUP), 0));
      const uint32_t too_large = wasm_i8x16_bitmask(wasm_u8x16_gt(codes, largest));
      if (too_large) return fault(EMBAG_BAD_CODE, given, row * dim + column + (uint32_t)__builtin_ctz(too_large));
      store_codes(table->bits, stored_row(table, row), column, codes);
    }
  }
  return EMBAG_OK;
}

static COMPACT embag_status pack_codes(const void *given, piece *rows) {
  const embag_code_packing *job = given;
  embag_status status = read_finite(&job->scales, rows->first, rows->count, rows->scales);
  if (!status) status = read_finite(&job->biases, rows->first, rows->count, rows->biases);
  if (!status) status = copy_codes(&job->codes, rows);
  if (status) return status;
  for (uint32_t i = 0; job->zero_points && i < rows->count; i++) rows->biases[i] *= -rows->scales[i];
  return finish_piece(rows);
}

EXPORT("packCodes") COMPACT embag_status embag_pack_codes(const embag_code_packing *job) {
  return fill_rows(job->table, 0, job->table->stored_rows, pack_codes, job);
}

// From TorchRec's rows

static COMPACT embag_status pack_torchrec(const void *given, piece *rows) {
  const embag_torchrec_packing *job = given;
  embag_table *table = rows->table;
  const uint32_t first = rows->first;
  const uint32_t count = rows->count;
  const uint32_t stride = job->stride;
  const bool codes = has_codes(table->bits);
  const uint32_t bytes = code_bytes(table->bits, table->dim);
  const uint8_t *from = (const uint8_t *)rows->stage;
  read_array(&job->bytes, first * stride, count * stride, rows->stage);
  for (uint32_t i = 0; i < count; i++, from += stride) {
    uint8_t *to = stored_row(table, first + i);
    for (uint32_t at = 0; at < bytes; at += 16) wasm_v128_store(to + at, wasm_v128_load(from + (codes ? 4 : 0) + at));
    const v128_t pair = from_top_halves(low_words_on_top(wasm_v128_load32_zero(from)));
    if (codes && wasm_v128_any_true(beyond_half(pair))) return fault(EMBAG_ROW_NOT_FINITE, NULL, first + i);
    wasm_v128_store32_lane(rows->scales + i, pair, 0);
    wasm_v128_store32_lane(rows->biases + i, pair, 1);
  }
  return codes ? finish_piece(rows) : admit_rows(table, first, count);
}

EXPORT("packTorchRec") COMPACT embag_status embag_pack_torchrec(const embag_torchrec_packing *job) {
  return fill_rows(job->table, 0, job->table->stored_rows, pack_torchrec, job);
}
