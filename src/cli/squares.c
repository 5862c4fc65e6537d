#include "../simd.h"
#include "cli.h"

// In float64, where no square of a float32 overflows or vanishes.
EXPORT("sumSquares") embag_status embag_sum_squares(const embag_comparison *job) {
  const float *original = job->original;
  const float *unpacked = job->unpacked;
  v128_t signal[2] = {0};
  v128_t noise[2] = {0};
  for (uint32_t i = 0; i < job->count; i += 4) {
    UNROLL for (uint32_t half = 0; half < 2; half++) {
      const v128_t value = wasm_f64x2_promote_low_f32x4(wasm_v128_load64_zero(original + i + 2 * half));
      const v128_t change =
          wasm_f64x2_sub(value, wasm_f64x2_promote_low_f32x4(wasm_v128_load64_zero(unpacked + i + 2 * half)));
      signal[half] = wasm_f64x2_add(signal[half], wasm_f64x2_mul(value, value));
      noise[half] = wasm_f64x2_add(noise[half], wasm_f64x2_mul(change, change));
    }
  }
  const v128_t signals = wasm_f64x2_add(signal[0], signal[1]);
  const v128_t noises = wasm_f64x2_add(noise[0], noise[1]);
  wasm_v128_store(job->sums,
                  wasm_f64x2_add(wasm_i64x2_shuffle(signals, noises, 0, 2), wasm_i64x2_shuffle(signals, noises, 1, 3)));
  return EMBAG_OK;
}
