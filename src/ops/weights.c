// A float layer's weights, in the forms that MULTIPLY and DENSE read.
#include "steps.h"

EXPORT("packedWeightBytes") double packed_weight_bytes(const WeightPacking *job) {
  if (job->form == AS_ROWS) return (double)sizeof(float) * job->outputs * job->inputs;
  if (job->form == AS_PANELS) return (double)sizeof(float) * round_up(job->outputs, PANEL) * job->inputs;
  const double depth = round_up(job->inputs, SHORTS);
  const double outputs = round_up(job->outputs, COLUMNS);
  return sizeof(float) * (depth + 2 * outputs) + sizeof(int16_t) * depth * outputs;
}

enum { SOURCES_AT_ONCE = 1024 };

typedef struct {
  int32_t column, input, sign;
} Source;

typedef struct {
  const WeightPacking *job;
  uint32_t inputs;
  float row[MAX_DENSE_INPUTS + SHORTS];
  float values[MAX_DENSE_INPUTS + SHORTS];
} WeightReader;

// Reads a row of all the layer's columns, and leaves in `values` what each input gets of it.
static embag_status read_row(WeightReader *from, const embag_array *array, uint32_t row) {
  const WeightPacking *job = from->job;
  const uint32_t width = job->weights.length / job->outputs;
  read_array(array, row * width, width, from->row);
  const uint32_t finite = first_not_finite(from->row, width);
  if (finite < width) return fault(EMBAG_NOT_FINITE, array, row * width + finite);
  float scale = 1;
  if (is_present(&job->scales)) read_array(&job->scales, row, 1, &scale);
  __builtin_memset(from->values, 0, from->inputs * sizeof(float));
  Source sources[SOURCES_AT_ONCE];
  for (uint32_t done = 0, total = job->columns.length / 3; done < total; done += SOURCES_AT_ONCE) {
    const uint32_t count = min_u32(total - done, SOURCES_AT_ONCE);
    read_array(&job->columns, 3 * done, 3 * count, sources);
    for (uint32_t i = 0; i < count; i++)
      from->values[sources[i].input] += from->row[sources[i].column] * scale * (float)sources[i].sign;
  }
  return EMBAG_OK;
}

static embag_status pack_floats(WeightReader *from) {
  const WeightPacking *job = from->job;
  const uint32_t together = job->form == AS_ROWS ? 1 : PANEL;
  __builtin_memset(job->packed, 0, (uint32_t)packed_weight_bytes(job));
  for (uint32_t output = 0; output < job->outputs; output++) {
    const embag_status status = read_row(from, &job->weights, output);
    if (status) return status;
    float *const first = (float *)job->packed + output / together * together * from->inputs + output % together;
    for (uint32_t i = 0; i < from->inputs; i++) first[i * together] = from->values[i];
  }
  return EMBAG_OK;
}

// Finds the length of each column, and its inverse. A column too short to invert counts as zeros.
static COMPACT embag_status measure_columns(WeightReader *from, float *lengths, float *inverses) {
  double squares[MAX_DENSE_INPUTS];
  __builtin_memset(squares, 0, from->inputs * sizeof(double));
  for (uint32_t output = 0; output < from->job->outputs; output++) {
    const embag_status status = read_row(from, &from->job->weights, output);
    if (status) return status;
    for (uint32_t i = 0; i < from->inputs; i++) squares[i] += (double)from->values[i] * from->values[i];
  }
  for (uint32_t i = 0; i < from->inputs; i++) {
    const float length = (float)__builtin_wasm_min_f64(__builtin_sqrt(squares[i]), 0x1p126);
    lengths[i] = length < 0x1p-126F ? 0 : length;
    inverses[i] = length < 0x1p-126F ? 0 : 1 / length;
  }
  return EMBAG_OK;
}

static COMPACT embag_status pack_for_dense(WeightReader *from) {
  const WeightPacking *job = from->job;
  const bool is_int8 = job->form == FOR_INT8_DENSE;
  const DenseWeights packed = dense_weights_at(job->packed, from->inputs, job->outputs, is_int8);
  float inverses[MAX_DENSE_INPUTS];
  int16_t whole[MAX_DENSE_INPUTS];
  __builtin_memset(job->packed, 0, (uint32_t)packed_weight_bytes(job));
  for (uint32_t i = 0; i < round_up(from->inputs, SHORTS); i++) inverses[i] = 1;
  embag_status status =
      is_int8 ? read_row(from, &job->multipliers, 0) : measure_columns(from, packed.multipliers, inverses);
  if (status) return status;
  if (is_int8) __builtin_memcpy(packed.multipliers, from->values, from->inputs * sizeof(float));

  const Dense whole_range = {.least = INT16_MIN, .greatest = INT16_MAX};
  const float *const row = from->values;
  const Rounding rounding = {&row, 1, from->inputs, inverses, is_int8 ? &whole_range : NULL};
  for (uint32_t output = 0; output < job->outputs; output++) {
    status = read_row(from, &job->weights, output);
    if (status) return status;
    float units[FLOATS];
    round_rows(&rounding, (Rows){.start = whole}, units);
    packed.units[output] = units[0];
    int16_t *panel = packed.panels + output / COLUMNS * COLUMNS * packed.depth + output % COLUMNS * 2;
    for (uint32_t i = 0; i < from->inputs; i++) {
      if (is_in_bytes(is_int8)) {
        ((int8_t *)panel)[i / 4 * 4 * COLUMNS + i % 4] = (int8_t)whole[i];
        packed.totals[output] += whole[i];
      } else {
        panel[i / 2 * 2 * COLUMNS + i % 2] = whole[i];
      }
    }
  }
  if (is_int8) read_array(&job->units, 0, job->outputs, packed.units);
  return EMBAG_OK;
}

EXPORT("packWeights") COMPACT embag_status pack_weights(const WeightPacking *job) {
  WeightReader from;
  from.job = job;
  from.inputs = job->inputs;
  return job->form >= AS_ROWS ? pack_floats(&from) : pack_for_dense(&from);
}
