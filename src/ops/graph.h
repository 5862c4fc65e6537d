// The executor, which runs a planned graph, and the kernels that only it calls. ops.h has the int8 kernels.
//
// JavaScript checks every shape and plans every buffer, so a job's addresses and sizes are trusted; the values that a
// request brings are not. Each buffer is followed by GRAPH_SLACK bytes that may be read, with no effect on the result.
// Arithmetic is float32 with one rounding an operation, in a fixed order, so results are the same bits on any engine.
#ifndef EMBAG_GRAPH_H
#define EMBAG_GRAPH_H

#include "../bridge.h"

enum {
  GRAPH_SLACK = 64,
  MAX_AXES = 8,
  MAX_ARRAYS = 8192,         // the inputs and outputs of one run
  MAX_LIST_SAMPLES = 256,    // in a piece, if the program has lists
  MAX_LIST_VALUES = 65536,   // of one list in a piece, and so in one sample
  MAX_DENSE_INPUTS = 65536,  // of a linear layer on floats
  PANEL = 8,                 // the columns of a matrix of floats that are multiplied at once
  READER_BYTES = 263000,     // room for the state of reading one embag_bags, after that struct
};

// ---- A program

// One key of a request's bags, and the part of it that the piece in hand covers.
typedef struct {
  void *reader;  // an embag_bags, followed by READER_BYTES
  uint32_t key;
  uint32_t first;                         // set by the executor: the position of the piece's first value
  uint32_t count;                         // likewise: how many values the piece has
  uint32_t bounds[MAX_LIST_SAMPLES + 5];  // likewise: where each sample's values start among those of the piece
} List;

typedef enum {
  READ,
  READ_KEY,
  WRITE,
  CAST_IDS,
  LOOK_UP,
  SCORE,
  MAP,
  REDUCE,
  SELECT,
  TAKE,
  SCATTER,
  SORT,
  SOFTMAX,
  NORMALIZE,
  MULTIPLY,
  DENSE,
  QUANTIZE_CODES,
  DEQUANTIZE_CODES,
  REARRANGE_CODES,
  ADD_CODES,
  UPSAMPLE_CODES,
  CONVOLVE_CODES,
} Kernel;

// A step works on the piece's samples or, with a list, on the piece's values of that list, each as if it were a sample.
typedef struct {
  Kernel kernel;
  const List *list;
  uint32_t job[46];
} Step;

typedef struct {
  const Step *steps;
  uint32_t step_count;
  List *lists;
  uint32_t list_count;
} Phase;

// Where a run failed. The executor sets these.
typedef struct {
  const void *culprit;  // the step, the list or the reader
  uint32_t sample;      // the first of the piece
  uint32_t index;       // of the faulty value among those of the piece
  int32_t low, high;    // the halves of that value, if it is an integer
} Failure;

// The `shared` phase runs once, on one sample, for what all samples have in common. The other runs on each piece of the
// batch in turn, so that its values stay in the cache from step to step.
typedef struct {
  Phase shared;
  Phase each;
  uint32_t samples;
  uint32_t piece;  // the most samples that the buffers hold
  Failure failure;
  embag_array arrays[MAX_ARRAYS];
} Execution;

embag_status execute(Execution *job);

// Each sample is contiguous, and `stride` elements after the one before. With a stride of 0, one stands for all.
typedef struct {
  void *data;
  uint32_t stride;
} Tensor;

// Row r of sample s starts at data + s · sample + r · row.
typedef struct {
  float *data;
  uint32_t sample, row;
} FloatRows;

// ---- In and out

// READ copies `count` elements for each sample from one of the run's arrays, making integers int64. WRITE copies back.
typedef struct {
  uint32_t array;
  void *data;
  uint32_t count;
  uint32_t refuses_nan;
} Transfer;

// READ_KEY copies the step's list from its reader: the ids as int32, or else the weights.
typedef struct {
  void *target;
  uint32_t takes_weights;
} KeyReading;

// ---- Tables

// CAST_IDS: int64 to int32, for ids that must be below `rows`.
typedef struct {
  const int64_t *source;
  int32_t *target;
  uint32_t count;
  uint32_t rows;
} IdCast;

// A table that the host has. If it lies in this memory, its kernels are called with the host's help, but copy nothing.
typedef struct {
  uint32_t number;
  const void *address;
  uint32_t is_near;  // whether that address is in this memory
  uint32_t rows, dim;
} TableLink;

// LOOK_UP pools a bag from `list` for each sample or, without that, `bags` bags of `size` ids.
typedef struct {
  TableLink table;
  uint32_t mode;
  int32_t padding;
  uint32_t precise;
  const int32_t *ids;
  const float *weights;  // or NULL
  const List *list;
  uint32_t bags, size;
  Tensor target;  // [bags][dim]
} Lookup;

// SCORE: target[q][r] = source[q] · row r
typedef struct {
  TableLink table;
  Tensor source;  // [queries][dim]
  Tensor target;  // [queries][rows]
  uint32_t queries;
} RowScoring;

// What host_call is asked for. The job is an embag_pooling or an embag_scoring, whose arrays all lie in this memory.
typedef enum { POOLING, SCORING } Service;

// ---- Element by element

typedef enum {
  // Of floats
  COPY,
  RELU,
  SIGMOID,
  TANH,
  EXP,
  LOG,
  SQRT,
  ERF,
  ABS,
  FLOOR,
  SIN,
  COS,
  ADD,
  SUB,
  MUL,
  DIV,
  MAXIMUM,
  MINIMUM,
  ATAN2,
  LESS,
  EQUAL,
  MULTIPLY_ADD,
  WHERE,
  // With other types among the operands or as the result
  COPY_BYTE,
  FLOAT_TO_INTEGER,
  INTEGER_WHERE,
  INTEGER_COPY,
  INTEGER_TO_FLOAT,
  INTEGER_LESS,
  INTEGER_EQUAL,
  INTEGER_ADD,
  INTEGER_SUB,
  INTEGER_MUL,
  INTEGER_DIV,
  INTEGER_REMAINDER,
  INTEGER_MAXIMUM,
  INTEGER_MINIMUM,
  INTEGER_XOR,
} Formula;

typedef struct {
  void *data;
  uint32_t strides[MAX_AXES];  // in bytes
} Strided;

// MAP: target = formula(a, b, c) at each index. The first axis is sizes[0] times the samples long. Operands that the
// formula does not take repeat `a`.
typedef struct {
  Formula formula;
  uint32_t rank;
  uint32_t sizes[MAX_AXES];
  Strided target, a, b, c;
} Mapping;

// ---- Along an axis

// A sample is [outer][size][inner] on one side of a step, and [outer][picks][inner] on the other. Its elements are
// floats, of one 32-bit word, or int64, of two.
typedef struct {
  uint32_t outer, size, inner, picks;
  uint32_t words;
} Axis;

// REDUCE has one pick: the sum or the greatest, which is NaN if any is.
typedef struct {
  Tensor source, target;
  Axis axis;
  uint32_t takes_max;
} Reduction;

// SELECT has `picks` int32 indices, which are in range. TAKE has an int64 for each element of the target, and checks
// it. SCATTER is its reverse: the picks are in the source, and each replaces an element of the target, or adds to it.
typedef struct {
  Tensor source, indices, target;
  Axis axis;
  uint32_t run;  // the neighbouring elements that one index stands for. `inner` counts these runs
  uint32_t accumulates;
} Picking;

// SORT gives the int64 positions of the values that come first. NaN is the greatest, and ties keep their order.
typedef struct {
  Tensor source, target;
  Axis axis;
  uint32_t descends;
} Sorting;

// SOFTMAX and NORMALIZE work on each of a sample's rows.
typedef struct {
  FloatRows source, target;
  uint32_t rows, size;
  uint32_t is_safe;  // of SOFTMAX: a row that is all −∞ gives zeros
  float epsilon;     // of NORMALIZE: it is added to the variance
} RowScaling;

// ---- Products

// Element (r, c) of matrix i of sample s is at data + s · sample + i · matrix + r · row + c · column.
typedef struct {
  const float *data;
  uint32_t sample, matrix, row, column;
} Matrices;

// MULTIPLY: target = a · b + addend, for each of `matrices` pairs of [m][k] and [k][n]. The rows of b are
// contiguous; or else its columns are, and so are the rows of a. The addend's data may be NULL.
typedef struct {
  Matrices a, b;
  FloatRows target, addend;  // [matrices · m][n]
  uint32_t panel;            // if the rows of b are contiguous: the floats from one PANEL of its columns to the next
  uint32_t matrices, m, k, n;
  uint32_t relu;
} Multiplication;

// DENSE: target = source · weightsᵀ + addend, in 16-bit fixed point.
//
// Each input is first multiplied by the length of its column of weights, which were divided by it, so that inputs
// of very different sizes all keep their digits. Each row of either side is then scaled to a length of at most 46,000
// and to values of at most 32,767, and rounded. No int32 sum can overflow, since none exceeds the product of two
// lengths.
//
// An int8 layer brings its own multipliers and whole weights, and its inputs are rounded to `least`…`greatest`.
typedef struct {
  FloatRows source, target, addend;  // [rows][inputs], and [rows][outputs] twice
  const void *packed;
  uint32_t rows, inputs, outputs;
  uint32_t relu;
  uint32_t is_int8;
  float least, greatest;
} Dense;

typedef enum { FOR_DENSE, FOR_INT8_DENSE, AS_ROWS, AS_PANELS } WeightForm;

// Packs some columns of a layer's weights: for DENSE, or as floats for MULTIPLY, [outputs][inputs] or
// [outputs / PANEL][inputs][PANEL].
typedef struct {
  WeightForm form;
  embag_array weights;      // [outputs][all inputs], which must be finite
  embag_array columns;      // threes of int32: a column of the weights, the input that it is added to, and its sign
  embag_array scales;       // [outputs], or absent
  embag_array multipliers;  // of an int8 layer: [all inputs]
  embag_array units;        // of an int8 layer: [outputs]
  uint32_t inputs, outputs;
  void *packed;
} WeightPacking;

// The size of `packed`, which may be more than a memory holds.
double packed_weight_bytes(const WeightPacking *job);
embag_status pack_weights(const WeightPacking *job);

#endif
