#include "pieces.h"

NOINLINE uint32_t piece_rows(uint32_t dim) { return min_u32(divide_up(PIECE_FLOATS, dim), MAX_PIECE_ROWS); }

NOINLINE void count_from(uint32_t first, uint32_t count, int32_t *ids) {
  v128_t four = wasm_i32x4_add(wasm_u32x4_splat(first), wasm_i32x4_make(0, 1, 2, 3));
  for (uint32_t i = 0; i < count; i += 4, four = wasm_i32x4_add(four, wasm_i32x4_splat(4))) {
    wasm_v128_store(ids + i, four);
  }
}

NOINLINE embag_status choose_rows(const embag_table *table, window *listed, uint32_t first, uint32_t count,
                                  uint32_t limit, row_pointer *rows) {
  const bool is_listed = is_present(listed->array);
  int32_t consecutive[MAX_PIECE_ROWS];
  if (!is_listed) count_from(first, count, consecutive);
  const uint32_t valid =
      locate_rows(table, is_listed ? read_window(listed, first, count, limit) : consecutive, count, rows);
  if (valid < count) return fault(EMBAG_BAD_ID, listed->array, first + valid);
  // The processor foresees consecutive rows by itself.
  if ((is_listed || table->mapping_offset) && bytes_of(table) > NEAR_CACHE_BYTES) touch_rows(table, rows, count);
  return EMBAG_OK;
}

NOINLINE embag_status check_ids(window *ids, uint32_t first, uint32_t limit, int32_t least, uint32_t end) {
  const v128_t below = wasm_i32x4_splat(least);
  const v128_t above = wasm_i32x4_splat((int32_t)(end - 1));
  for (; first < limit; first += WINDOW) {
    const uint32_t count = min_u32(limit - first, WINDOW);
    const int32_t *piece = read_window(ids, first, count, limit);
    for (uint32_t i = 0; i < count; i += 4) {
      const v128_t four = wasm_v128_load(piece + i);
      const uint32_t lanes = wasm_i32x4_bitmask(wasm_v128_or(wasm_i32x4_lt(four, below), wasm_i32x4_gt(four, above)));
      if (lanes && i + (uint32_t)__builtin_ctz(lanes) < count) {
        return fault(EMBAG_BAD_ID, ids->array, first + i + (uint32_t)__builtin_ctz(lanes));
      }
    }
  }
  return EMBAG_OK;
}

NOINLINE int32_t integer_at(window *view, uint32_t position) {
  return *(const int32_t *)read_window_inline(view, position, 1, view->array->length);
}

NOINLINE embag_status read_finite(const embag_array *array, uint32_t first, uint32_t count, float *to) {
  read_array(array, first, count, to);
  const uint32_t finite = first_not_finite(to, count);
  return finite < count ? fault(EMBAG_NOT_FINITE, array, first + finite) : EMBAG_OK;
}

INLINE v128_t widen_four(embag_type type, const uint8_t *from) {
  if (type == EMBAG_I8) {
    return wasm_f32x4_convert_i32x4(
        wasm_i32x4_extend_low_i16x8(wasm_i16x8_extend_low_i8x16(wasm_v128_load32_zero(from))));
  }
  const v128_t on_top = low_words_on_top(wasm_v128_load64_zero(from));
  if (type == EMBAG_BF16) return on_top;
  const v128_t four = from_top_halves(on_top);
  return wasm_v128_or(four, wasm_v128_and(beyond_half(four), wasm_i32x4_splat(0x7f800000)));
}

NOINLINE void read_floats(const embag_array *values, uint32_t first, uint32_t count, float *to) {
  const embag_type type = values->type;
  if (type == EMBAG_F32) {
    read_array(values, first, count, to);
    return;
  }
  uint8_t narrow[2 * STAGE_FLOATS];
  read_array(values, first, count, narrow);
  const uint32_t size = element_bytes(type);
  for (uint32_t i = 0; i < count; i += 4) wasm_v128_store(to + i, widen_four(type, narrow + i * size));
}
