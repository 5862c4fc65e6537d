// quantize, dequantize and rearrange: one walk, specialised by how it reads and writes sixteen values.
#include "codes.h"

typedef enum { QUANTIZE, DEQUANTIZE, REARRANGE } Kind;

// Rows are taken in bands, so that each cache line of the target is written whole.
enum { BAND_ROWS = 64 };

typedef struct {
  Encoder encoder;
  Decoder decoder;
  v128_t factor;  // the scale, or its inverse
  v128_t least;   // the least unsigned code to keep
  v128_t nans;
} Converter;

INLINE Converter converter_of(Kind kind, const Encoding *encoding) {
  return (Converter){
      .encoder = encoder_of(encoding),
      .decoder = decoder_of(encoding),
      .factor = wasm_f32x4_splat(kind == QUANTIZE ? 1 / encoding->scale : encoding->scale),
      .least = wasm_u8x16_splat(encoding->relu ? unsigned_zero(encoding) : 0),
  };
}

// The codes of the sixteen values from `index`, of which only `left` need exist.
INLINE v128_t read_codes(Kind kind, Converter *with, const void *source, uint32_t index, uint32_t left) {
  if (kind != QUANTIZE) return wasm_v128_load((const uint8_t *)source + index);
  v128_t steps[4];
  UNROLL for (uint32_t i = 0; i < 4; i++) {
    const uint32_t skip = min_u32(i * FLOATS, left - 1);
    steps[i] = wasm_f32x4_mul(load_within((const float *)source + index + skip, left - skip), with->factor);
    with->nans = wasm_v128_or(with->nans, wasm_f32x4_ne(steps[i], steps[i]));
  }
  return to_codes(steps, with->encoder);
}

INLINE void write_codes(Kind kind, const Converter *with, void *target, uint32_t index, uint32_t left, v128_t codes) {
  if (kind != DEQUANTIZE) {
    store_within((uint8_t *)target + index, codes, left);
    return;
  }
  v128_t steps[4];
  float_steps(codes, with->decoder, steps);
  UNROLL for (uint32_t i = 0; i < 4; i++) {
    if (i * FLOATS >= left) break;
    const uint32_t skip = i * FLOATS;
    store_within((float *)target + index + skip, wasm_f32x4_mul(steps[i], with->factor), (left - skip) * sizeof(float));
  }
}

INLINE v128_t rectify(const Converter *with, v128_t codes) {
  const v128_t flip = with->decoder.flip;
  return wasm_v128_xor(wasm_u8x16_max(wasm_v128_xor(codes, flip), with->least), flip);
}

INLINE void convert_vector(Kind kind, Converter *with, const Conversion *job, uint32_t index, uint32_t left) {
  const v128_t codes = read_codes(kind, with, job->source, index, left);
  write_codes(kind, with, job->target, index, left, kind == REARRANGE ? rectify(with, codes) : codes);
}

INLINE void convert_in_order(Kind kind, Converter *with, const Conversion *job, uint32_t count) {
  uint32_t index = 0;
  for (; index + CODES <= count; index += CODES) convert_vector(kind, with, job, index, CODES);
  if (index < count) convert_vector(kind, with, job, index, count - index);
}

// Zipping each vector with the one half the list away rotates the bits of a byte's place by one. Each byte's place has
// four bits of row and four of column, so four zips swap them. They are done two at a time, on four vectors, because
// all sixteen do not fit in x64's registers.
INLINE void zip_twice(v128_t v[4]) {
  const v128_t once[4] = {zip_low(v[0], v[2]), zip_high(v[0], v[2]), zip_low(v[1], v[3]), zip_high(v[1], v[3])};
  v[0] = zip_low(once[0], once[2]);
  v[1] = zip_high(once[0], once[2]);
  v[2] = zip_low(once[1], once[3]);
  v[3] = zip_high(once[1], once[3]);
}

// Transposes `height` rows of `width` values, at most sixteen of each.
INLINE void transpose_tile(Kind kind, Converter *with, const Conversion *job, uint32_t from, uint32_t to,
                           uint32_t height, uint32_t width) {
  v128_t halfway[CODES];
  v128_t v[4];
  for (uint32_t i = 0; i < 4; i++) {
    UNROLL for (uint32_t j = 0; j < 4; j++) {
      const uint32_t row = i + 4 * j;
      const bool present = height == CODES || row < height;
      v[j] = present ? read_codes(kind, with, job->source, from + row * job->columns, width) : wasm_i32x4_splat(0);
    }
    zip_twice(v);
    UNROLL for (uint32_t j = 0; j < 4; j++) halfway[4 * i + j] = v[j];
  }
  for (uint32_t i = 0; 4 * i < width; i++) {
    UNROLL for (uint32_t j = 0; j < 4; j++) v[j] = halfway[i + 4 * j];
    zip_twice(v);
    UNROLL for (uint32_t j = 0; j < 4; j++) {
      const uint32_t column = 4 * i + j;
      if (width == CODES || column < width) write_codes(kind, with, job->target, to + column * job->rows, height, v[j]);
    }
  }
}

// A last tile that would stick out steps back to overlap the one before.
INLINE void transpose(Kind kind, Converter *with, const Conversion *job, uint32_t start) {
  const uint32_t height = min_u32(job->rows, CODES);
  const uint32_t width = min_u32(job->columns, CODES);
  for (uint32_t band = 0; band < job->rows; band += BAND_ROWS) {
    for (uint32_t c = 0; c < job->columns; c += CODES) {
      for (uint32_t r = band; r < min_u32(band + BAND_ROWS, job->rows); r += CODES) {
        const uint32_t row = min_u32(r, job->rows - height);
        const uint32_t column = min_u32(c, job->columns - width);
        const uint32_t from = start + row * job->columns + column;
        const uint32_t to = start + column * job->rows + row;
        if (height == CODES && width == CODES) {
          transpose_tile(kind, with, job, from, to, CODES, CODES);
        } else {
          transpose_tile(kind, with, job, from, to, height, width);
        }
      }
    }
  }
}

INLINE embag_status convert(Kind kind, Conversion job, uint32_t samples) {
  Converter with = converter_of(kind, &job.encoding);
  const uint32_t count = job.rows * job.columns;
  if (job.rows == 1 || job.columns == 1) {
    convert_in_order(kind, &with, &job, samples * count);
  } else {
    for (uint32_t sample = 0; sample < samples; sample++) transpose(kind, &with, &job, sample * count);
  }
  return wasm_v128_any_true(with.nans) ? EMBAG_NOT_FINITE : EMBAG_OK;
}

embag_status quantize(const Conversion *job, uint32_t samples) { return convert(QUANTIZE, *job, samples); }
embag_status dequantize(const Conversion *job, uint32_t samples) { return convert(DEQUANTIZE, *job, samples); }
embag_status rearrange(const Conversion *job, uint32_t samples) { return convert(REARRANGE, *job, samples); }
