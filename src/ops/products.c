// MULTIPLY: matrix products in float32. Every tile adds a result's terms in the same order, so the bits of one do not
// depend on which tile it falls in.
#include "steps.h"

// The part of b that stays in the nearest cache while the rows of a pass.
enum { CACHED_FLOATS = 4096 };

// One pair of matrices.
typedef struct {
  const float *a, *b, *addend;
  float *target;
  uint32_t a_row, a_column, b_row, b_column, b_panel, addend_row, target_row;
  uint32_t m, k, n;
  bool relu;
} Product;

// Stores up to four results of a row, of which `left` are wanted.
INLINE void finish(const Product *p, uint32_t row, uint32_t column, v128_t sums, uint32_t left) {
  if (p->addend) sums = wasm_f32x4_add(sums, wasm_v128_load(p->addend + row * p->addend_row + column));
  if (p->relu) sums = wasm_f32x4_pmax(sums, wasm_f32x4_splat(0));
  store_floats(p->target + row * p->target_row + column, sums, sizeof(float) * left);
}

// For a b with contiguous rows: each element of a multiplies a few vectors of one such row.
INLINE void by_rows(uint32_t rows, uint32_t vectors, const Product *p, uint32_t row, uint32_t column) {
  v128_t sums[8] = {0};
  const float *a = p->a + row * p->a_row;
  const uint32_t panel = p->b_panel;
  const float *b = p->b + column / PANEL * panel;
  const uint32_t a_row = p->a_row;
  const uint32_t a_column = p->a_column;
  const uint32_t b_row = p->b_row;
  for (uint32_t left = p->k; left > 0; left--, a += a_column, b += b_row) {
    UNROLL for (uint32_t r = 0; r < rows; r++) {
      const v128_t factor = wasm_v128_load32_splat(a + r * a_row);
      UNROLL for (uint32_t v = 0; v < vectors; v++) {
        sums[r * vectors + v] =
            multiply_add(factor, wasm_v128_load(b + v / 2 * panel + v % 2 * FLOATS), sums[r * vectors + v]);
      }
    }
  }
  if (p->addend) {
    const float *const addend = p->addend + row * p->addend_row + column;
    UNROLL for (uint32_t i = 0; i < rows * vectors; i++) {
      sums[i] = wasm_f32x4_add(sums[i], wasm_v128_load(addend + i / vectors * p->addend_row + i % vectors * FLOATS));
    }
  }
  if (p->relu)
    UNROLL for (uint32_t i = 0; i < rows * vectors; i++) sums[i] = wasm_f32x4_pmax(sums[i], wasm_f32x4_splat(0));
  float *const target = p->target + row * p->target_row + column;
  const uint32_t pitch = p->target_row;
  const uint32_t left = p->n - column;
  UNROLL for (uint32_t v = 0; v < vectors; v++) {
    if (__builtin_expect(left >= (v + 1) * FLOATS, true)) {
      UNROLL for (uint32_t r = 0; r < rows; r++)
          wasm_v128_store(target + r * pitch + v * FLOATS, sums[r * vectors + v]);
    } else if (vectors <= 2 && left > v * FLOATS) {
      UNROLL for (uint32_t r = 0; r < rows; r++)
          store_floats(target + r * pitch + v * FLOATS, sums[r * vectors + v], sizeof(float) * (left - v * FLOATS));
    }
  }
}

static NOINLINE void multiply_by_rows(const Product *p) {
  const uint32_t whole = p->m & ~3U;
  const uint32_t span = PANEL * divide_up(CACHED_FLOATS / PANEL, p->k);
  for (uint32_t first = 0; first < p->n; first += span) {
    for (uint32_t row = 0; row < whole; row += 4) {
      const uint32_t end = min_u32(first + span, p->n);
      uint32_t column = first;
      for (; column + FLOATS < end; column += PANEL) by_rows(4, 2, p, row, column);
      if (column < end) by_rows(4, 1, p, row, column);
    }
  }
  for (uint32_t row = whole; row < p->m; row++) {
    uint32_t column = 0;
    for (; column + 8 * FLOATS <= p->n; column += 8 * FLOATS) by_rows(1, 8, p, row, column);
    for (; column + 4 * FLOATS <= p->n; column += 4 * FLOATS) by_rows(1, 4, p, row, column);
    for (; column < p->n; column += 2 * FLOATS) by_rows(1, 2, p, row, column);
  }
}

// For a b with contiguous columns: dot products. Past the last row or column, that one is taken again.
INLINE void dot_products(uint32_t rows, uint32_t columns, const Product *p, uint32_t row, uint32_t column,
                         v128_t *sums) {
  const float *a[4];
  const float *b[4];
  UNROLL for (uint32_t r = 0; r < rows; r++) a[r] = p->a + min_u32(row + r, p->m - 1) * p->a_row;
  UNROLL for (uint32_t c = 0; c < columns; c++) b[c] = p->b + min_u32(column + c, p->n - 1) * p->b_column;
  const uint32_t whole = p->k & ~3U;
  for (uint32_t at = 0; at < whole; at += FLOATS) {
    UNROLL for (uint32_t i = 0; i < rows * columns; i++) {
      sums[i] = multiply_add(wasm_v128_load(a[i / columns] + at), wasm_v128_load(b[i % columns] + at), sums[i]);
    }
  }
  if (whole == p->k) return;
  const v128_t wanted = first_lanes((int32_t)(p->k - whole));
  UNROLL for (uint32_t i = 0; i < rows * columns; i++) {
    const v128_t product = wasm_f32x4_mul(wasm_v128_and(wasm_v128_load(a[i / columns] + whole), wanted),
                                          wasm_v128_and(wasm_v128_load(b[i % columns] + whole), wanted));
    sums[i] = wasm_f32x4_add(product, sums[i]);
  }
}

static NOINLINE void multiply_by_columns(const Product *p) {
  // A matrix times its own transpose, as in DLRM, is symmetric.
  const bool mirrors = p->a == p->b && p->a_row == p->b_column && p->m == p->n && !p->addend;
  const uint32_t pitch = p->target_row;
  for (uint32_t row = 0; row < p->m; row += 2) {
    const uint32_t first = mirrors ? row : 0;
    for (uint32_t r = row; r < min_u32(row + 2, p->m); r++) {
      float *const to = p->target + r * pitch;
      const float *from = p->target + r;
      for (uint32_t column = 0; column < first; column++, from += pitch) to[column] = *from;
    }
    for (uint32_t column = first; column < p->n; column += FLOATS) {
      v128_t sums[8] = {0};
      dot_products(2, FLOATS, p, row, column, sums);
      finish(p, row, column, fold_each(wasm_f32x4_add, sums), p->n - column);
      if (row + 1 < p->m) finish(p, row + 1, column, fold_each(wasm_f32x4_add, sums + FLOATS), p->n - column);
    }
  }
}

// A model's last layer usually has one output.
static NOINLINE void multiply_by_one_column(const Product *p) {
  for (uint32_t row = 0; row < p->m; row += 4) {
    v128_t sums[4] = {0};
    dot_products(4, 1, p, row, 0, sums);
    v128_t four = fold_each(wasm_f32x4_add, sums);
    UNROLL for (uint32_t r = 0; r < 4; r++, four = wasm_i32x4_shuffle(four, four, 1, 2, 3, 0)) {
      if (row + r < p->m) finish(p, row + r, 0, four, 1);
    }
  }
}

void multiply_floats(const Multiplication *job, uint32_t samples) {
  // Where all samples have the same b, and their rows are evenly spaced, they make a single product.
  const bool is_lone = job->m == 1;
  const bool is_even = job->a.sample == job->m * job->a.row && job->target.sample == job->m * job->target.row &&
                       job->addend.sample == job->m * job->addend.row;
  const bool is_single = job->b.sample == 0 && job->matrices == 1 && (is_lone || is_even);
  const bool rows_are_samples = is_single && is_lone;
  Product p = {
      .a_row = rows_are_samples ? job->a.sample : job->a.row,
      .a_column = job->a.column,
      .b_row = job->b.row,
      .b_column = job->b.column,
      .b_panel = job->panel,
      .addend_row = rows_are_samples ? job->addend.sample : job->addend.row,
      .target_row = rows_are_samples ? job->target.sample : job->target.row,
      .m = is_single ? samples * job->m : job->m,
      .k = job->k,
      .n = job->n,
      .relu = job->relu,
  };
  // A single row of b is contiguous both ways, and is quicker by rows.
  const bool b_is_one_row = p.k == 1 && p.b_column == 1 && p.n > 1;
  const bool by_dot_products = p.a_column == 1 && p.b_row == 1 && !b_is_one_row;
  for (uint32_t sample = 0; sample < (is_single ? 1 : samples); sample++) {
    for (uint32_t i = 0; i < job->matrices; i++) {
      p.a = job->a.data + sample * job->a.sample + i * job->a.matrix;
      p.b = job->b.data + sample * job->b.sample + i * job->b.matrix;
      p.target = job->target.data + sample * job->target.sample + i * job->m * job->target.row;
      if (job->addend.data) p.addend = job->addend.data + sample * job->addend.sample + i * job->m * job->addend.row;
      if (!by_dot_products) {
        multiply_by_rows(&p);
      } else if (p.n == 1) {
        multiply_by_one_column(&p);
      } else {
        multiply_by_columns(&p);
      }
    }
  }
}
