#include "multiply.h"

INLINE void multiply_rows(uint32_t rows, uint32_t pitch, const int16_t *inputs, const int16_t *weights,
                          uint32_t products, uint32_t depth, int32_t *target) {
  do {
    v128_t sums[ROWS][HALVES] = {0};
    multiply_tile(IN_WORDS, rows, pitch, inputs, weights, depth, sums);
    UNROLL for (uint32_t i = 0; i < rows * HALVES; i++)
        wasm_v128_store(target + i * FLOATS, sums[i / HALVES][i % HALVES]);
    inputs += depth;
    weights += depth * COLUMNS;
    target += ROWS * COLUMNS;
  } while (--products);
}

NOINLINE void multiply(const int16_t *inputs, uint32_t rows, uint32_t pitch, const int16_t *weights, uint32_t products,
                       uint32_t depth, Sums *sums) {
  if (rows < ROWS) {
    for (uint32_t row = 0; row < rows; row++)
      multiply_rows(1, 0, inputs + row * pitch, weights, products, depth, sums[0][row]);
  } else if (pitch == BEST_PITCH) {
    multiply_rows(ROWS, BEST_PITCH, inputs, weights, products, depth, sums[0][0]);
  } else {
    multiply_rows(ROWS, pitch, inputs, weights, products, depth, sums[0][0]);
  }
}
