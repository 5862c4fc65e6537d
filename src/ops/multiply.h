// The matrix kernel, which does nearly all the work of conv2d and linear.
#ifndef EMBAG_MULTIPLY_H
#define EMBAG_MULTIPLY_H

#include "methods.h"

// 4 × 8 is the largest tile that V8 keeps in x64's registers: 8 vectors of sums, 2 of weights, 4 of inputs, 1 product.
enum { ROWS = 4, COLUMNS = 8, DEPTH_STEP = 4 };

typedef int32_t Sums[ROWS][COLUMNS];

// With rows this far apart, their offsets are constants in the kernel's loads, which makes it 3% faster. It is no
// multiple of 4 KiB, so the rows fall in different sets of the cache.
enum { BEST_PITCH = 65536 + 288 };

// sums[p][r][c] = Σ inputs[r][p][k] · weights[p][k / 2][c][k % 2], over k < depth, for p < products and r < rows.
// There are at most ROWS rows, `pitch` apart, and the depth is a multiple of DEPTH_STEP.
void multiply(const int16_t *inputs, uint32_t rows, uint32_t pitch, const int16_t *weights, uint32_t products,
              uint32_t depth, Sums *sums);

enum { HALVES = COLUMNS / FLOATS };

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
        UNROLL for (uint32_t half = 0; half < HALVES; half++) own[half] =
            add_products_by(way, own[half], pair, columns[half], ones);
      }
    }
  } while (inputs != end);
  UNROLL for (uint32_t half = 0; half < (chains - 1) * HALVES; half++) sums[0][half] =
      wasm_i32x4_add(sums[0][half], sums[1][half]);
}

#endif
