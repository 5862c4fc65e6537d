// Takes a request apart: into slabs of samples, features, and runs of short bags. Long bags go a block at a time.
#include "bounds.h"
#include "doubles.h"
#include "pieces.h"
#include "run.h"

enum {
  SLAB_FLOATS = 65536,  // the results that wait for the host, unless that is too few samples
  MIN_SLAB = 128,       // samples: each slab costs a read of ids for each feature
  // One-hot bags are little more than a copy, which is quicker from a nearer cache.
  ONE_HOT_SLAB_FLOATS = 4096,
  MIN_ONE_HOT_SLAB = 32,
  RUN_BYTES = 192 * 1024,  // the rows of one run, which must stay cached between touching and pooling
};

typedef struct {
  const embag_pooling *job;
  uint64_t table_bytes;  // of all the call's features, since they share the caches; 0 once their rows are touched
  const embag_feature *feature;
  uint32_t limit;  // the position after the feature's last id in this slab
  run current;
  request from;
  uint32_t next_id[EMBAG_MAX_FEATURES];  // the position at which each feature goes on in the next slab
} pooler;

static NOINLINE embag_status read_weights(window *view, uint32_t first, uint32_t count, uint32_t limit,
                                          const float **weights) {
  *weights = read_window(view, first, count, limit);
  const uint32_t finite = first_not_finite(*weights, count);
  return finite < count ? fault(EMBAG_NOT_FINITE, view->array, first + finite) : EMBAG_OK;
}

// Completes the current run, whose bounds are set, with the ids and weights from position `first`.
static embag_status load_run(pooler *state, uint32_t first) {
  run *current = &state->current;
  const uint32_t count = current->bounds[current->bags];
  const int32_t *ids = read_window_inline(&state->from.ids, first, count, state->limit);
  const uint32_t valid = locate_rows(current->table, ids, count, current->rows);
  if (valid < count) return fault(EMBAG_BAD_ID, state->from.ids.array, first + valid);

  current->weights = NULL;
  if (state->feature->weighted) {
    const embag_status status = read_weights(&state->from.weights, first, count, state->limit, &current->weights);
    if (status) return status;
  }

  complete_run(current, ids, state->feature->padding, state->table_bytes);
  return EMBAG_OK;
}

// Pools a bag of any length and any numbers. Float32 sums drift, so blocks are combined in float64; and so are the rows
// of a block that float32 cannot sum at all.
static NOINLINE embag_status pool_long_bag(pooler *state, uint32_t start, uint32_t end, float *out) {
  double totals[EMBAG_MAX_DIM + 2];
  float block[EMBAG_MAX_DIM + GROUP];
  run *current = &state->current;
  const uint32_t dim = current->table->dim;
  const embag_mode mode = state->feature->mode;
  const bool max = mode == EMBAG_MAX;
  const v128_t nothing = wasm_f64x2_splat(max ? -__builtin_inf() : 0);
  for (uint32_t column = 0; column < dim; column += 2) wasm_v128_store(totals + column, nothing);

  uint32_t kept = 0;
  for (uint32_t first = start; first < end; first += MAX_SHORT_BAG) {
    current->mode = max ? EMBAG_MAX : EMBAG_SUM;
    current->out = block;
    current->bags = 1;
    current->bounds[1] = min_u32(end - first, MAX_SHORT_BAG);
    const embag_status status = load_run(state, first);
    if (status) return status;

    const uint32_t count = current->bounds[1];
    kept += count;
    if (count > 0 && pool_run(current) == 1) {
      fold_into_totals(totals, block, dim, max, 1);
      continue;
    }
    for (uint32_t i = 0; i < count; i++) {
      decode_rows(current->table, current->rows + i, 1, block, 0);
      fold_into_totals(totals, block, dim, max, current->weights ? current->weights[i] : 1);
    }
  }

  double divisor = mode == EMBAG_MEAN ? kept : 1;
  if (state->job->normalize) {
    // Only the direction matters, and this way no total overflows on its way to float32.
    divisor = __DBL_MIN__;
    for (uint32_t column = 0; column < dim; column++) {
      divisor = __builtin_wasm_max_f64(divisor, __builtin_fabs(totals[column]));
    }
  }
  for (uint32_t column = 0; column < dim; column += 2) {
    const v128_t two = wasm_f64x2_div(wasm_v128_load(totals + column), wasm_f64x2_splat(divisor));
    wasm_v128_store64_lane(block + column, kept ? wasm_f32x4_demote_f64x2_zero(two) : wasm_f32x4_splat(0), 0);
  }
  copy_partial_tile(block, out, dim);
  return EMBAG_OK;
}

// Pools `count` bags of the feature. Bag i runs from bounds[i] to bounds[i + 1], and goes to out + i · stride.
static NOINLINE embag_status pool_bags(pooler *state, const uint32_t *bounds, uint32_t count, float *out,
                                       uint32_t stride) {
  run *current = &state->current;
  const uint32_t most_ids = min_u32(RUN_BYTES / state->feature->table->row_bytes, MAX_RUN_IDS);
  state->limit = bounds[count];
  current->table = state->feature->table;
  current->out_stride = stride;
  current->bounds[0] = 0;

  for (uint32_t bag = 0; bag < count;) {
    const uint32_t first = bounds[bag];
    const uint32_t most_bags = min_u32(count - bag, MAX_RUN_BAGS);
    uint32_t bags = 0;
    for (; bags < most_bags; bags++) {
      const uint32_t end = bounds[bag + bags + 1];
      if (end - bounds[bag + bags] > MAX_SHORT_BAG || (bags > 0 && end - first > most_ids)) break;
      current->bounds[bags + 1] = end - first;
    }

    if (bags > 0) {
      current->mode = state->feature->mode;
      current->out = out + bag * stride;
      current->bags = bags;
      const embag_status status = load_run(state, first);
      if (status) return status;
      const uint32_t done = pool_run(current);
      bag += done;
      if (done == bags) continue;
    }

    const embag_status status = pool_long_bag(state, bounds[bag], bounds[bag + 1], out + bag * stride);
    if (status) return status;
    bag++;
  }
  return EMBAG_OK;
}

// One-hot features are common, and in every mode they are a gather.
static embag_status gather_bags(pooler *state, uint32_t first, uint32_t count, float *out, uint32_t stride) {
  const embag_table *table = state->feature->table;
  row_pointer *rows = state->current.rows;
  const uint32_t valid =
      locate_rows(table, read_window_inline(&state->from.ids, first, count, first + count), count, rows);
  if (valid < count) return fault(EMBAG_BAD_ID, state->from.ids.array, first + valid);
  if (state->table_bytes > CORE_CACHE_BYTES) touch_rows(table, rows, count);
  decode_rows(table, rows, count, out, stride);
  return EMBAG_OK;
}

// Pools `count` samples from `sample`, each `stride` floats after the last.
static embag_status pool_slab(pooler *state, uint32_t sample, uint32_t count, float *out, uint32_t stride) {
  uint32_t read[MAX_SLAB + 1];
  const embag_pooling *job = state->job;
  for (uint32_t f = 0; f < job->feature_count; f++) {
    const embag_feature *feature = state->feature = &job->features[f];
    const uint32_t bag = feature->key * job->bags.batch + sample;
    state->from.bags->fault_feature = f;
    embag_status status = EMBAG_OK;
    if (state->from.layout == EMBAG_ONE_ID_EACH && !feature->weighted && feature->padding < 0) {
      status = gather_bags(state, bag, count, out, stride);
    } else {
      const uint32_t start = sample == 0 ? state->from.key_starts[feature->key] : state->next_id[f];
      // The bounds of a lone sample are those of the keys, which were checked as they were found.
      const bool is_known = job->bags.batch == 1 && job->bags.keys > 1;
      const uint32_t *bounds = is_known ? &state->from.key_starts[feature->key] : read;
      if (!is_known) status = read_bounds(&state->from, bag, count, start, read);
      if (!status) status = pool_bags(state, bounds, count, out, stride);
      state->next_id[f] = bounds[count];
    }
    if (status) return status;
    for (uint32_t i = 0; job->normalize && i < count; i++) normalize(out + i * stride, feature->table->dim);
    out += feature->table->dim;
  }
  return EMBAG_OK;
}

static void write_slab(const embag_pooling *job, uint32_t sample, uint32_t count, float *stage, uint32_t width) {
  const uint32_t samples_at_once = width == job->out_stride ? count : 1;
  for (uint32_t i = 0; i < count; i += samples_at_once) {
    // The host copies fastest from the same place as the time before.
    if (i > 0) __builtin_memcpy(stage, stage + i * width, width * sizeof(float));
    host_write(&job->out, (sample + i) * job->out_stride + job->out_column, samples_at_once * width, stage);
  }
}

// In a small request each feature has too few rows to keep memory busy, so the rows of all are touched first. A bad
// id is left for pooling to report.
static NOINLINE void touch_all_features(pooler *state) {
  const embag_pooling *job = state->job;
  const uint32_t total = job->bags.ids.length;
  const int32_t *ids = read_window(&state->from.ids, 0, total, total);
  row_pointer *rows = state->current.rows;
  for (uint32_t f = 0; f < job->feature_count; f++) {
    const embag_feature *feature = &job->features[f];
    const uint32_t first = state->from.key_starts[feature->key];
    const uint32_t count = state->from.key_starts[feature->key + 1] - first;
    if (locate_rows(feature->table, ids + first, count, rows) == count) touch_rows(feature->table, rows, count);
  }
}

static COMPACT embag_status check_features(const embag_pooling *job, request *from) {
  embag_status status = EMBAG_OK;
  for (uint32_t f = 0; !status && f < job->feature_count; f++) {
    const embag_feature *feature = &job->features[f];
    const uint32_t start = from->key_starts[feature->key];
    const uint32_t end = from->key_starts[feature->key + 1];
    from->bags->fault_feature = f;
    if (feature->table) status = check_ids(&from->ids, start, end, 0, feature->table->rows);
    for (uint32_t first = start; !status && feature->weighted && first < end; first += WINDOW) {
      const float *weights;
      status = read_weights(&from->weights, first, min_u32(end - first, WINDOW), end, &weights);
    }
  }
  return status;
}

EXPORT("checkPooling") COMPACT embag_status embag_check_pooling(embag_pooling *job) {
  request from;
  const embag_status status = open_request(&from, &job->bags, true);
  return status ? status : check_features(job, &from);
}

static uint32_t slab_samples(uint32_t width, uint32_t floats, uint32_t least) {
  return min_u32(max_u32(floats / width, least), min_u32(EMBAG_MAX_WIDTH / width, MAX_SLAB));
}

EXPORT("pool") embag_status embag_pool(embag_pooling *job) {
  pooler state;
  _Alignas(CACHE_LINE) float stage[EMBAG_MAX_WIDTH + GROUP];
  state.job = job;
  state.current.is_precise = job->precise;
  state.table_bytes = 0;
  uint32_t width = 0;
  for (uint32_t f = 0; f < job->feature_count; f++) {
    width += job->features[f].table->dim;
    state.table_bytes += bytes_of(job->features[f].table);
  }
  const uint32_t batch = job->bags.batch;
  float *const direct = job->out.data;
  uint32_t step = slab_samples(max_u32(width, 1), SLAB_FLOATS, MIN_SLAB);
  // If results are written before all ids have been read, a caller's `out` is safe only once those are checked.
  embag_status status = open_request(&state.from, &job->bags, job->keeps_out && (batch > step || direct));
  if (status || width == 0) return status;
  if (job->keeps_out && state.from.layout == EMBAG_ONE_ID_EACH && fits_window(&job->bags.ids)) {
    step = slab_samples(width, ONE_HOT_SLAB_FLOATS, MIN_ONE_HOT_SLAB);
  }
  if (job->keeps_out && (batch > step || direct)) status = check_features(job, &state.from);
  if (status) return status;
  if (job->feature_count > 1 && state.table_bytes > FAR_CACHE_BYTES && job->bags.ids.length <= MAX_RUN_IDS) {
    touch_all_features(&state);
    state.table_bytes = 0;
  }

  for (uint32_t sample = 0; !status && sample < batch; sample += step) {
    const uint32_t count = min_u32(batch - sample, step);
    float *const out = direct ? direct + sample * job->out_stride + job->out_column : stage;
    status = pool_slab(&state, sample, count, out, direct ? job->out_stride : width);
    if (!status && !direct) write_slab(job, sample, count, stage, width);
  }
  return status;
}
