// The matrix microkernel, which does nearly all the work of convolutions and of linear layers, on codes or on floats.
#ifndef EMBAG_GEMM_H
#define EMBAG_GEMM_H

#include "codes.h"

// 4 × 8 is the largest tile that V8 keeps in x64's registers: 8 vectors of sums, 2 of weights, 4 of inputs, 1 product.
enum { ROWS = 4, COLUMNS = 8, DEPTH_STEP = 4 };

typedef int32_t Sums[ROWS][COLUMNS];

// With rows this far apart, their offsets are constants in the kernel's loads, which makes it 3% faster. It is no
// multiple of 4 KiB, so the rows fall in different sets of the cache.
enum { BEST_PITCH = 65536 + 288 };

// Items of one length, dealt in turn to the matrix kernel's four rows.
typedef struct {
  int16_t *start;
  uint32_t pitch, length;
} Rows;

INLINE int16_t *item_at(Rows rows, uint32_t index) {
  return rows.start + index % ROWS * rows.pitch + index / ROWS * rows.length;
}

enum { HALVES = COLUMNS / FLOATS };

// Adds two products to each of four sums.
INLINE v128_t add_products(v128_t sums, v128_t a, v128_t b) { return wasm_i32x4_add(sums, wasm_i32x4_dot_i16x8(a, b)); }

INLINE v128_t add_products_by(method way, v128_t sums, v128_t inputs, v128_t weights, v128_t ones) {
  if (way == IN_BYTE_FOURS) return add_byte_fours(sums, weights, inputs);
  return way == IN_WORDS ? add_products(sums, inputs, weights) : add_products(sums, byte_pairs(weights, inputs), ones);
}

// One product of ROWS rows or of one, added to `sums`. A single row takes turns between two chains of sums, since with
// one it would wait on each addition. Unless `way` is IN_WORDS, four bytes stand in place of each pair, and those of
// the inputs are at most 127.
INLINE void multiply_tile(method way, uint32_t rows, uint32_t pitch, const int16_t *inputs, const int16_t *weights,
                          uint32_t depth, v128_t sums[ROWS][HALVES]) {
  const v128_t ones = way == IN_BYTE_PAIRS ? opaque_splat(0x00010001) : wasm_i32x4_splat(0);
  const uint32_t chains = rows == 1 ? 2 : 1;
  const int16_t *const end = inputs + depth;
  do {
    UNROLL for (uint32_t chain = 0; chain < chains; chain++, inputs += 2, weights += 2 * COLUMNS) {
      const v128_t columns[HALVES] = {wasm_v128_load(weights), wasm_v128_load(weights + SHORTS)};
      UNROLL for (uint32_t row = 0; row < rows; row++) {
        const v128_t pair = wasm_v128_load32_splat(inputs + row * pitch);
        v128_t *own = sums[chain + row];
        UNROLL for (uint32_t half = 0; half < HALVES; half++) {
          own[half] = add_products_by(way, own[half], pair, columns[half], ones);
        }
      }
    }
  } while (inputs != end);
  if (chains == 1) return;
  UNROLL for (uint32_t half = 0; half < HALVES; half++) sums[0][half] = wasm_i32x4_add(sums[0][half], sums[1][half]);
}

#endif
