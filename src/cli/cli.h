// The command line's hot loops. ../bridge.h says how they are called.
#ifndef EMBAG_CLI_H
#define EMBAG_CLI_H

#include "../bridge.h"

typedef enum { EMBAG_VALUE, EMBAG_LIST, EMBAG_LABEL, EMBAG_IGNORED } embag_column;

// Lines of text, and where their contents go.
typedef struct {
  const uint8_t *at;       // the start of a line
  const uint8_t *end;      // is at a line end and a zero, after which 32 bytes can be read
  float *values;           // room for a value for every two bytes of text
  uint8_t *labels;         // room for as many bytes as the text has
  const uint8_t *columns;  // an embag_column for each field of a line
  uint32_t width;          // how many fields a line has
  uint32_t delimiter;      // a space stands for any run of spaces and tabs
  uint32_t decimal;
  uint32_t line_end;  // a line feed, or in a file that has none, a carriage return
  uint32_t longest_line;
  uint32_t list_length;  // of the one column that is a list, or 0
  // What a list has around its numbers, less any blanks. Each ends with a zero.
  const uint8_t *before_values;
  const uint8_t *between_values;
  const uint8_t *after_values;
  uint32_t rows;   // the kernel adds how many it parsed
  uint32_t lines;  // and how many lines they took
} embag_text;

// Parses lines for as long as they are plain, and moves `at`, `values` and `labels` past them.
// Each label is followed by a zero. A value is the float32 nearest to the float64 nearest to its digits.
//
// It judges nothing: any line that is blank, bad or unusual is left to js/cli/text, which has the whole grammar.
embag_status embag_parse_lines(embag_text *text);

typedef enum { EMBAG_OUTSIDE_STRING, EMBAG_IN_STRING, EMBAG_AFTER_BACKSLASH } embag_quoting;

// A vector that was taken out of JSON.
typedef struct {
  uint32_t gap;     // where it stood in the rest
  uint32_t length;  // how many values it has
  uint32_t start;   // where it stood in the text
} embag_json_vector;

// Any stretch of JSON.
typedef struct {
  const uint8_t *text;  // followed by a zero, after which 32 bytes can be read
  uint32_t length;
  embag_quoting quoting;       // at the start of the text. The kernel sets it to that at the end
  uint8_t *rest;               // room for twice the text
  float *values;               // room for a value for every two bytes of text
  embag_json_vector *vectors;  // room for one for every three bytes
  uint32_t longest_vector;
} embag_json;

// Splits JSON into its vectors and the rest, and moves `rest`, `values` and `vectors` past what it wrote. A vector is
// a list of numbers, or an object of numbers whose keys count from 0, as JavaScript writes a typed array. A space
// takes its place. Python's NaN becomes null, and most of its escapes become UTF-8, which parsers read far faster.
//
// It judges nothing: a vector that is bad, unusual or cut off stays in the rest, for a whole parser to read.
// So does one with a number of 2^24 or more, which may be an id that float32 would round.
embag_status embag_split_json(embag_json *job);

// Parquet's hybrid of run-length encoding and bit packing.
typedef struct {
  const uint8_t *start;
  const uint8_t *end;  // 8 bytes after it can be read
  uint32_t width;      // in bits, under 32
  uint32_t count;
  // For looking up.
  const float *dictionary;
  uint32_t words;
  float *values;
  // For checking.
  uint32_t row_length;
  uint32_t first_place;  // in its row, of the first level
  uint32_t first_level;  // that each row must start with
  uint32_t inner_level;  // and go on with
} embag_runs;

// Each returns EMBAG_BAD_CODE if the runs end too soon, or have a number that they should not.
embag_status embag_look_up_runs(const embag_runs *job);
embag_status embag_check_levels(const embag_runs *job);

// `size` is the sum of the absolute values, and `fraction` the greatest distance from a whole number.
typedef enum { EMBAG_LEAST, EMBAG_GREATEST, EMBAG_SIZE, EMBAG_FRACTION, EMBAG_FIGURES } embag_figure;

typedef struct {
  const float *values;  // 12 bytes after them can be read
  uint32_t rows;
  uint32_t dim;
  float *figures;  // [column][embag_figure], with dim rounded up to a multiple of 4
} embag_summary;

embag_status embag_summarize_columns(const embag_summary *job);

typedef struct {
  const float *original;
  const float *unpacked;
  uint32_t count;  // a multiple of 4
  double *sums;
} embag_comparison;

// sums[0] = Σ original², and sums[1] = Σ (original − unpacked)².
embag_status embag_sum_squares(const embag_comparison *job);

#endif
