// The command line's two hot loops. ../bridge.h says how they are called.
#ifndef EMBAG_CLI_H
#define EMBAG_CLI_H

#include "../bridge.h"

typedef enum { EMBAG_VALUE, EMBAG_LABEL, EMBAG_IGNORED } embag_column;

// Lines of text, and where their contents go.
typedef struct {
  const uint8_t *at;       // the start of a line
  const uint8_t *end;      // follows a line end. 32 bytes after it can be read
  float *values;           // room for a value for every two bytes of text
  uint8_t *labels;         // room for as many bytes as the text has
  const uint8_t *columns;  // an embag_column for each field of a line
  uint32_t width;          // how many fields a line has
  uint32_t delimiter;      // a space stands for any run of spaces and tabs
  uint32_t decimal;
  uint32_t line_end;  // a line feed, or in a file that has none, a carriage return
  uint32_t longest_line;
  uint32_t lines;  // set by the kernel: how many it parsed
} embag_text;

// Parses lines for as long as they are plain, and moves `at`, `values` and `labels` past them.
// Each label is followed by a line feed. A value is the float32 nearest to the float64 nearest to its digits.
//
// It judges nothing: any line that is blank, bad or unusual is left to js/cli/text, which has the whole grammar.
embag_status embag_parse_lines(embag_text *text);

typedef struct {
  const float *original;
  const float *unpacked;
  uint32_t count;  // a multiple of 4
  double *sums;
} embag_comparison;

// sums[0] = Σ original², and sums[1] = Σ (original − unpacked)².
embag_status embag_sum_squares(const embag_comparison *job);

#endif
