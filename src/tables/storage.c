// Rows on their way between PyTorch's layout and the table's own.
#include "pieces.h"

// Flips the top bit of each word of codes, to or from the table's own form.
static NOINLINE void flip_codes(const embag_table *table, uint8_t *row, uint32_t count) {
  const uint32_t bytes = code_bytes(table->bits, table->dim);
  const uint32_t last = (bytes - 1) & ~15U;
  const v128_t last_flips = wasm_v128_and(flipped_bits(), prefix_mask(bytes - last, 0));
  for (uint32_t i = 0; i < count; i++, row += table->row_bytes) {
    for (uint32_t at = 0; at < last; at += 16) {
      wasm_v128_store(row + at, wasm_v128_xor(wasm_v128_load(row + at), flipped_bits()));
    }
    wasm_v128_store(row + last, wasm_v128_xor(wasm_v128_load(row + last), last_flips));
  }
}

static void clear_spare_bits(const embag_table *table, uint8_t *row, uint32_t count) {
  const uint32_t used = table->dim * table->bits % 8;
  uint8_t *last = row + code_bytes(table->bits, table->dim) - 1;
  for (uint32_t i = 0; used && i < count; i++) last[i * table->row_bytes] &= largest_code(used);
}

// How many rows come before the first whose scale, bias or largest value is not finite.
static NOINLINE uint32_t count_sound_affines(const embag_table *table, row_pointer first, uint32_t count) {
  const uint32_t bits = table->bits;
  for (uint32_t i = 0; i < count; i += 4) {
    row_pointer rows[4];
    UNROLL for (uint32_t lane = 0; lane < 4; lane++) {
      rows[lane] = first + min_u32(i + lane, count - 1) * table->row_bytes;
    }
    const affine four = load_affines(bits, rows, code_bytes(bits, table->dim));
    const v128_t unsound = bits == 8 ? not_finite(multiply_add(four.scale, wasm_f32x4_splat(255), four.bias))
                                     : wasm_v128_or(beyond_half(four.scale), beyond_half(four.bias));
    if (wasm_v128_any_true(unsound)) return i + (uint32_t)__builtin_ctz(wasm_i32x4_bitmask(unsound));
  }
  return count;
}

// The position of the first NaN or infinity, or `count`. Reads whole vectors.
static NOINLINE uint32_t first_half_not_finite(const uint8_t *halves, uint32_t count) {
  const v128_t exponent = wasm_u16x8_splat(0x7c00);
  for (uint32_t i = 0; i < count; i += 8) {
    const v128_t eight = wasm_v128_and(wasm_v128_load(halves + 2 * i), exponent);
    const uint32_t lanes = wasm_i16x8_bitmask(wasm_i16x8_eq(eight, exponent));
    if (lanes) return min_u32(i + (uint32_t)__builtin_ctz(lanes), count);
  }
  return count;
}

static uint32_t count_sound_rows(const embag_table *table, row_pointer rows, uint32_t count) {
  const uint32_t dim = table->dim;
  if (has_codes(table->bits)) return count_sound_affines(table, rows, count);
  if (table->bits == 16) return first_half_not_finite(rows, count * dim) / dim;
  return first_not_finite((const float *)rows, count * dim) / dim;
}

COMPACT embag_status admit_rows(embag_table *table, uint32_t first, uint32_t count) {
  const uint32_t step = piece_rows(table->dim);
  for (const uint32_t end = first + count; first < end; first += step) {
    const uint32_t rows = min_u32(end - first, step);
    uint8_t *piece = stored_row(table, first);
    const uint32_t sound = count_sound_rows(table, piece, rows);
    if (sound < rows) return fault(EMBAG_ROW_NOT_FINITE, NULL, first + sound);
    if (!has_codes(table->bits)) continue;
    clear_spare_bits(table, piece, rows);
    flip_codes(table, piece, rows);
  }
  return EMBAG_OK;
}

EXPORT("admit") COMPACT embag_status embag_admit(const embag_admission *job) {
  return admit_rows(job->table, job->first, job->count);
}

EXPORT("exportRows") COMPACT embag_status embag_export_rows(const embag_export *job) {
  _Alignas(CACHE_LINE) uint8_t stage[STAGE_FLOATS * sizeof(float)];
  window listed;
  open_window(&listed, &job->listed);
  const embag_table *table = job->table;
  const uint32_t row_bytes = table->row_bytes;
  const uint32_t count = job->out.length / row_bytes;
  const uint32_t step = min_u32(divide_up(PIECE_FLOATS * sizeof(float), row_bytes), WINDOW);
  for (uint32_t done = 0; done < count; done += step) {
    const uint32_t rows = min_u32(count - done, step);
    if (is_present(&job->listed)) {
      const uint32_t *numbers = read_window(&listed, done, rows, count);
      for (uint32_t i = 0; i < rows; i++) {
        __builtin_memcpy(stage + i * row_bytes, stored_row(table, numbers[i]), row_bytes);
      }
    } else {
      __builtin_memcpy(stage, stored_row(table, job->first + done), rows * row_bytes);
    }
    if (has_codes(table->bits)) flip_codes(table, stage, rows);
    write_array(&job->out, done * row_bytes, rows * row_bytes, stage);
  }
  return EMBAG_OK;
}
