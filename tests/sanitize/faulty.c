// Kernels that go wrong on request, to prove that the sanitizers notice.
#include "../../src/simd.h"

enum { LENGTH = 21 };

// A call's arguments, as each type, and the first of them as a float.
typedef struct {
  union {
    uint8_t *at[3];
    uint32_t n[3];
    int32_t i[3];
  };
  float value;
} job;

EXPORT("readByte") uint32_t read_byte(const job *a) { return *a->at[0]; }
EXPORT("writeByte") void write_byte(const job *a) { *a->at[0] = 1; }
EXPORT("readVector") uint32_t read_vector(const job *a) { return wasm_i8x16_bitmask(wasm_v128_load(a->at[0])); }
EXPORT("writeVector") void write_vector(const job *a) { wasm_v128_store(a->at[0], wasm_i8x16_splat(1)); }
EXPORT("writeLane") void write_lane(const job *a) { wasm_v128_store32_lane(a->at[0], wasm_i8x16_splat(1), 2); }
EXPORT("clear") void clear(const job *a) { __builtin_memset(a->at[0], 0, a->n[1]); }
EXPORT("copy") void copy(const job *a) { __builtin_memcpy(a->at[0], a->at[1], a->n[2]); }

// Through a pointer that the compiler cannot follow, so that it is AddressSanitizer that must notice.
static uint32_t read_at(const uint8_t *volatile bytes, uint32_t at) { return bytes[at]; }

EXPORT("readConstant") uint32_t read_constant(const job *a) {
  static const uint8_t BYTES[LENGTH] = {1};
  return read_at(BYTES, a->n[0]);
}

EXPORT("readLocal") uint32_t read_local(const job *a) {
  const uint8_t bytes[LENGTH] = {0};
  return read_at(bytes, a->n[0]);
}

EXPORT("add") int32_t add(const job *a) { return a->i[0] + a->i[1]; }
EXPORT("shift") uint32_t shift(const job *a) { return 1U << a->n[0]; }
EXPORT("toInteger") int32_t to_integer(const job *a) { return (int32_t)a->value; }
EXPORT("readWord") uint32_t read_word(const job *a) { return *(const uint32_t *)a->at[0]; }
