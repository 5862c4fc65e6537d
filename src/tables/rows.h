// The row formats: their sizes, and how to read them. Everything here is inlined with `bits` as a constant.
#ifndef EMBAG_ROWS_H
#define EMBAG_ROWS_H

#include "../arrays.h"
#include "embag.h"

// Calls an inline body with the format as its first argument, so that each format gets its own machine code.
#define BY_CODE_BITS(bits, body, ...) \
  ((bits) == 8 ? body(8, __VA_ARGS__) : (bits) == 4 ? body(4, __VA_ARGS__) : body(2, __VA_ARGS__))
#define BY_FLOAT_BITS(bits, body, ...) ((bits) == 32 ? body(32, __VA_ARGS__) : body(16, __VA_ARGS__))
#define BY_BITS(bits, body, ...) \
  (has_codes(bits) ? BY_CODE_BITS(bits, body, __VA_ARGS__) : BY_FLOAT_BITS(bits, body, __VA_ARGS__))

enum {
  GROUP = 16,  // the columns decoded at once: four vectors of floats
  CACHE_LINE = 64,
};

typedef const uint8_t *row_pointer;

INLINE bool has_codes(uint32_t bits) { return bits <= 8; }
INLINE uint32_t largest_code(uint32_t bits) { return (1U << bits) - 1; }
INLINE uint32_t codes_per_word(uint32_t bits) { return 16 / bits; }
INLINE uint32_t code_bytes(uint32_t bits, uint32_t dim) { return divide_up(dim * bits, 8); }
INLINE uint8_t *stored_row(const embag_table *table, uint32_t row) {
  return (uint8_t *)table + table->data_offset + row * table->row_bytes;
}
INLINE int32_t *mapping_of(const embag_table *table) { return (int32_t *)((uint8_t *)table + table->mapping_offset); }
INLINE row_pointer zero_row(const embag_table *table) { return stored_row(table, 0) - table->row_bytes; }
INLINE v128_t flipped_bits(void) { return wasm_u16x8_splat(0x8000); }

// 64 bytes of ones, then 64 of zeros.
extern _Alignas(16) const uint64_t MASK_SOURCE[16];

// Vector number `part` of a mask whose first `bytes` bytes, at most 64, are ones.
INLINE v128_t prefix_mask(uint32_t bytes, uint32_t part) {
  return wasm_v128_load((const uint8_t *)MASK_SOURCE + 64 - bytes + 16 * part);
}

INLINE v128_t interleave_low_words(v128_t a, v128_t b) { return wasm_i16x8_shuffle(a, b, 0, 8, 1, 9, 2, 10, 3, 11); }
INLINE v128_t interleave_high_words(v128_t a, v128_t b) { return wasm_i16x8_shuffle(a, b, 4, 12, 5, 13, 6, 14, 7, 15); }

// Half floats

static const float LARGEST_HALF = 65504;

// Widens the half in the top of each lane. Moved into a float's fields it is 2^112 too small, subnormals included.
// Infinity and NaN come out above LARGEST_HALF.
INLINE v128_t from_top_halves(v128_t v) {
  const v128_t fields = wasm_v128_and(wasm_i32x4_shr(v, 3), wasm_u32x4_splat(0x8fffe000));
  return wasm_f32x4_mul(fields, wasm_f32x4_splat(0x1p112F));
}

INLINE v128_t beyond_half(v128_t v) {
  return wasm_v128_not(wasm_f32x4_le(wasm_f32x4_abs(v), wasm_f32x4_splat(LARGEST_HALF)));
}

// The nearest value that a half can hold, ties to even; beyond_half tells whether it overflowed. Adding a power of two
// 13 places above the value's own, or above the least normal half's, leaves a half's 11 bits in the mantissa.
INLINE v128_t round_to_half(v128_t v) {
  const v128_t size = wasm_f32x4_abs(v);
  const v128_t power = wasm_v128_and(wasm_f32x4_pmax(size, wasm_f32x4_splat(0x1p-14F)), wasm_i32x4_splat(0x7f800000));
  const v128_t shifter = wasm_f32x4_mul(power, wasm_f32x4_splat(0x1p13F));
  const v128_t rounded = wasm_f32x4_sub(wasm_f32x4_add(size, shifter), shifter);
  return wasm_v128_or(rounded, wasm_v128_and(v, wasm_f32x4_splat(-0.0F)));
}

// The inverse of from_top_halves, into the bottom of each lane, for values that round_to_half gave.
INLINE v128_t to_bottom_halves(v128_t v) {
  const v128_t fields = wasm_u32x4_shr(wasm_f32x4_mul(wasm_f32x4_abs(v), wasm_f32x4_splat(0x1p-112F)), 13);
  return wasm_v128_or(fields, wasm_i32x4_shl(wasm_u32x4_shr(v, 31), 15));
}

INLINE v128_t low_words_on_top(v128_t v) { return interleave_low_words(wasm_i32x4_splat(0), v); }

// Scales and biases

typedef struct {
  v128_t scale;
  v128_t bias;
} affine;

INLINE affine from_half_pairs(v128_t pairs) {
  return (affine){from_top_halves(wasm_i32x4_shl(pairs, 16)), from_top_halves(pairs)};
}

// The scales and biases of four rows, one in each lane. `at` is the rows' code_bytes.
INLINE affine load_affines(uint32_t bits, const row_pointer rows[4], uint32_t at) {
  if (bits == 8) {
    const v128_t front = wasm_v128_load64_lane(rows[1] + at, wasm_v128_load64_zero(rows[0] + at), 1);
    const v128_t back = wasm_v128_load64_lane(rows[3] + at, wasm_v128_load64_zero(rows[2] + at), 1);
    return (affine){wasm_i32x4_shuffle(front, back, 0, 2, 4, 6), wasm_i32x4_shuffle(front, back, 1, 3, 5, 7)};
  }
  v128_t pairs = wasm_v128_load32_zero(rows[0] + at);
  pairs = wasm_v128_load32_lane(rows[1] + at, pairs, 1);
  pairs = wasm_v128_load32_lane(rows[2] + at, pairs, 2);
  return from_half_pairs(wasm_v128_load32_lane(rows[3] + at, pairs, 3));
}

// Stores the scale and bias in a vector's first lanes, unless they overflow the halves of a 4- or 2-bit row.
INLINE bool store_affine(uint32_t bits, uint8_t *to, v128_t pair) {
  if (bits == 8) {
    wasm_v128_store64_lane(to, pair, 0);
    return true;
  }
  pair = round_to_half(pair);
  if (wasm_v128_any_true(beyond_half(pair))) return false;
  pair = to_bottom_halves(pair);
  wasm_v128_store32_lane(to, wasm_u16x8_narrow_i32x4(pair, pair), 0);
  return true;
}

// Values

// What decodes a row: its scale and bias in every lane, if it has codes, and the constants that its format needs. Newer
// versions of V8 would build literal ones anew for each vector.
typedef struct {
  affine map;
  v128_t flips, top, two_23, nibbles, crumbs;  // for codes
  v128_t fields, two_13, two_112;              // for halves
} decoder;

INLINE decoder new_decoder(uint32_t bits) {
  decoder by = {0};
  if (has_codes(bits)) {
    by.flips = opaque_splat((int32_t)0x80008000);
    by.top = opaque_splat(0x4b004b00);
    by.two_23 = wasm_i32x4_shl(by.top, 16);
  }
  if (bits <= 4) by.nibbles = opaque_splat(0x0f0f0f0f);
  if (bits == 2) by.crumbs = opaque_splat(0x03030303);
  if (bits == 16) {
    by.fields = opaque_splat((int32_t)0x8fffe000);
    by.two_13 = opaque_splat(1 << 13);
    by.two_112 = opaque_splat(0x77800000);
  }
  return by;
}

// The scale and bias of one row, in every lane. Float rows have none.
INLINE affine load_affine(uint32_t bits, row_pointer row, uint32_t at) {
  if (!has_codes(bits)) return (affine){0};
  if (bits == 8) return (affine){wasm_v128_load32_splat(row + at), wasm_v128_load32_splat(row + at + 4)};
  return from_half_pairs(wasm_v128_load32_splat(row + at));
}

// Splits each of the low 8 bytes into its two fields of `width` bits, a byte for each.
INLINE v128_t split_fields(v128_t v, uint32_t width, v128_t mask) {
  const v128_t both =
      wasm_i8x16_shuffle(v, wasm_u16x8_shr(v, width), 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  return wasm_v128_and(both, mask);
}

INLINE void decode_codes(uint32_t bits, const uint8_t *from, const decoder *by, v128_t values[4]) {
  v128_t codes = wasm_v128_xor(bits == 8 ? wasm_v128_load(from) : wasm_v128_load64_zero(from), by->flips);
  if (bits <= 4) codes = split_fields(codes, 4, by->nibbles);
  if (bits == 2) codes = split_fields(codes, 2, by->crumbs);
  UNROLL for (uint32_t i = 0; i < 4; i++) {
    const v128_t words = i / 2 ? wasm_u16x8_extend_high_u8x16(codes) : wasm_u16x8_extend_low_u8x16(codes);
    // Under the top half of 2^23, a code makes the float 2^23 + code. A plain conversion would be compiled to the
    // unsigned one, which is eight instructions on x64.
    const v128_t raised = i % 2 ? interleave_high_words(words, by->top) : interleave_low_words(words, by->top);
    values[i] = multiply_add(wasm_f32x4_sub(raised, by->two_23), by->map.scale, by->map.bias);
  }
}

INLINE uint32_t group_offset(uint32_t bits, uint32_t column) { return column / GROUP * (GROUP * bits / 8); }

// The GROUP of columns from `column`. Lanes past the row's last column hold anything finite. Halves come 2^112 too
// small, as from_top_halves moves them, and each eight with the even columns before the odd.
INLINE void load_group(uint32_t bits, row_pointer row, uint32_t column, const decoder *by, v128_t values[4]) {
  const uint8_t *from = row + group_offset(bits, column);
  if (has_codes(bits)) decode_codes(bits, from, by, values);
  UNROLL for (uint32_t i = 0; i < (bits == 32 ? 4 : 0); i++) values[i] = wasm_v128_load(from + 16 * i);
  UNROLL for (uint32_t i = 0; i < (bits == 16 ? 2 : 0); i++) {
    const v128_t halves = wasm_v128_load(from + 16 * i);
    values[2 * i] = wasm_v128_and(wasm_i32x4_dot_i16x8(halves, by->two_13), by->fields);
    values[2 * i + 1] = wasm_v128_and(wasm_i32x4_shr(halves, 3), by->fields);
  }
}

// The same, with halves in their order and size.
INLINE void decode_group(uint32_t bits, row_pointer row, uint32_t column, const decoder *by, v128_t values[4]) {
  load_group(bits, row, column, by, values);
  UNROLL for (uint32_t i = 0; i < (bits == 16 ? 4 : 0); i += 2) {
    const v128_t even = wasm_f32x4_mul(values[i], by->two_112);
    const v128_t odd = wasm_f32x4_mul(values[i + 1], by->two_112);
    values[i] = interleave_low(even, odd);
    values[i + 1] = interleave_high(even, odd);
  }
}

// Finds the rows of `count` ids, and puts the zero row in the 4 places after them. Returns how many ids are valid
// before the first that is not; `rows` means nothing unless that is all of them.
uint32_t locate_rows(const embag_table *table, const int32_t *ids, uint32_t count, row_pointer *rows);

// wasm has no prefetch instruction. A load whose value nothing waits for is the nearest thing.
INLINE void touch(const uint8_t *byte) { (void)*(const volatile uint8_t *)byte; }

// Roughly where a table outgrows the cache of a small core and of a large one, and then its part of the shared cache,
// which is not all of it on a busy machine.
enum { CORE_CACHE_BYTES = 256 << 10, NEAR_CACHE_BYTES = 1 << 20, FAR_CACHE_BYTES = 8 << 20 };

INLINE uint32_t bytes_of(const embag_table *table) { return table->stored_rows * table->row_bytes; }

// Brings rows into the cache. A loop that does nothing but load keeps the most misses in flight.
void touch_rows(const embag_table *table, const row_pointer *rows, uint32_t count);

// Decodes row i into the `dim` floats at out + i · stride.
void decode_rows(const embag_table *table, const row_pointer *rows, uint32_t count, float *out, uint32_t stride);

// A tile is a few GROUPs of one result. It is stored to tile_target, and if the result ends inside it, that is
// `partial`, from which finish_tile moves it into place.
void copy_partial_tile(const float *partial, float *out, uint32_t columns);

INLINE float *tile_target(float *partial, float *out, uint32_t columns_left, uint32_t width) {
  return columns_left >= width ? out : partial;
}

INLINE void finish_tile(const float *partial, float *out, uint32_t columns_left, uint32_t width) {
  if (columns_left < width) copy_partial_tile(partial, out, columns_left);
}

#endif
