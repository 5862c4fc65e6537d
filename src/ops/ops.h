// The int8 kernels and the histograms. This header is their specification.
//
// Arithmetic is float32, one rounding an operation, and `round` is to nearest, ties to even.
//
// JavaScript calls those that are exported, and graph.h's executor the others. They touch only the buffers that their
// job names, at the sizes given beside them. A buffer marked "+ slack" is followed by SLACK_BYTES that may be read,
// with no effect on the result, and are never written. Buffers start on 16 bytes, and one that is written overlaps no
// other. JavaScript checks shapes and scales; kernels check values.
//
// A kernel that takes `samples` does its work on that many samples, at least one, which lie one after another in each
// buffer.
#ifndef EMBAG_OPS_H
#define EMBAG_OPS_H

#include "../bridge.h"
#include "../simd.h"

enum { SLACK_BYTES = 16 };

// How one-byte codes stand for numbers:
//   decode(q)  = scale · (q − zero_point)
//   to_code(v) = clamp(round(v) + zero_point, relu ? zero_point : the least code, the greatest code)
//   encode(x)  = to_code(x · (1 / scale))
typedef struct {
  float scale;         // 1e-30 to 1e30
  int32_t zero_point;  // a code
  uint32_t is_signed;  // codes are int8 rather than uint8
  uint32_t relu;
} Encoding;

// ---- Conversions

// target[c][r] = f(source[r][c]), which turns planes (CHW) into pixels (HWC) and back. One row keeps its order.
typedef struct {
  const void *source;  // [rows][columns] floats, or codes + slack
  void *target;        // [columns][rows] floats or codes
  uint32_t rows, columns;
  Encoding encoding;
} Conversion;

// f = encode. Infinities saturate, and NaN gives EMBAG_NOT_FINITE.
embag_status quantize(const Conversion *job, uint32_t samples);
// f = decode
embag_status dequantize(const Conversion *job, uint32_t samples);
// f(q) = relu ? max(q, zero_point) : q. With relu there must be one row.
embag_status rearrange(const Conversion *job, uint32_t samples);

// ---- Addition

// target[i] = encode(value(a[i]) + value(b[i])). value(q) is decode(q) as PyTorch computes it here, which decides ties:
// scale · q + float(−scale · zero_point), with one rounding.
typedef struct {
  const uint8_t *a, *b;  // [count] + slack
  uint8_t *target;       // [count]
  uint32_t count;
  Encoding a_encoding, b_encoding, output;
} Addition;

embag_status add(const Addition *job, uint32_t samples);

// ---- Upsampling

typedef struct {
  uint32_t from, to;  // at most 2^24
  float ratio;        // nearest(i) = min(floor(i · ratio), from − 1)
} Resize;

// target[p][y][x][c] = source[p][nearest(y)][nearest(x)][c]
typedef struct {
  const uint8_t *source;  // [planes][y.from][x.from][channels] + slack
  uint8_t *target;        // [planes][y.to][x.to][channels]
  void *scratch;          // 5 · x.to bytes + slack
  uint32_t planes, channels;
  Resize y, x;
} Upsampling;

embag_status upsample(const Upsampling *job, uint32_t samples);

// ---- Convolution. A linear layer is a 1×1 convolution of one line of pixels.

// The shape of a layer's weights, [groups][outputs][inputs][height][width]: at most 2^27 in all.
typedef struct {
  uint32_t groups, outputs, inputs, height, width;
  uint32_t stride;          // along both axes; 0 if they differ, or if there is dilation
  uint32_t is_linear;       // it often runs on a single pixel
  uint32_t largest_weight;  // no |code − zero point| is greater
} Filter;

// Either size may be more than a memory holds.
EXPORT("packedBytes") double packed_bytes(const Filter *filter);
EXPORT("scratchBytes") double scratch_bytes(const Filter *filter);

typedef struct {
  const int8_t *codes;         // the weights
  const int32_t *zero_points;  // [groups · outputs]
  int16_t *packed;             // packed_bytes(), which may afterwards be moved to any address
  Filter filter;
} Packing;

// Lays out w = code − zero point for `convolve`. Gives EMBAG_SUM_OVERFLOWS if some input could take a sum past int32:
// if 255 · Σ|w| ≥ 2^31 for any output channel.
EXPORT("pack") embag_status pack(const Packing *job);

// Along one axis, tap t of output i reads input i · stride + t · dilation − padding.
typedef struct {
  uint32_t from, to, stride, padding, dilation;
} ConvAxis;

// For output channel o, with a = input.scale · scales[o]:
//   sum    = Σ (source − input.zero_point) · w, exactly, over its group's inputs and the taps inside the image
//   target = output.to_code((float(sum) + biases[o] / a) · (a / output.scale))
// Both a and a / output.scale are from 1e-30 to 1e30.
typedef struct {
  const uint8_t *source;         // [y.from][x.from][groups · inputs] + slack
  uint8_t *target;               // [y.to][x.to][groups · outputs]
  void *scratch;                 // scratch_bytes()
  const int16_t *packed;         // packed_bytes()
  const float *scales, *biases;  // [groups · outputs]
  Filter filter;
  ConvAxis y, x;
  Encoding input, output;
} Convolution;

embag_status convolve(const Convolution *job, uint32_t samples);

// ---- Histograms

typedef struct {
  const float *values;  // [count], at least one
  float *range;         // [2]
  uint32_t count;
} RangeSearch;

// Widens [range[0], range[1]] to hold the values. NaN or an infinity gives EMBAG_NOT_FINITE.
EXPORT("widenRange") embag_status widen_range(const RangeSearch *job);

// Each value adds 1 to counts[floor(value · bins_per_unit) − first_bin]. The product is taken as exact, even if it
// underflows. A zero, or a value that has no bin, adds 1 to counts[bins] instead.
typedef struct {
  const float *values;  // [count]
  uint32_t *counts;     // [bins + 1]
  uint32_t count, bins;
  int32_t first_bin;    // from −bins to 0
  float bins_per_unit;  // a power of two
} Tally;

EXPORT("tally") embag_status tally(const Tally *job);

#endif
