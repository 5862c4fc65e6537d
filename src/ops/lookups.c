// The steps that read tables. The tables' own kernels decode and pool, straight into the graph's buffers.
#include "../tables/embag.h"
#include "steps.h"

enum { BAGS_AT_ONCE = 1024 };

embag_status cast_ids(const IdCast *job, uint32_t samples, Failure *failure) {
  const IdCast own = *job;
  for (uint32_t i = 0, count = samples * own.count; i < count; i++) {
    if ((uint64_t)own.source[i] >= own.rows) return fail_at(failure, EMBAG_BAD_ID, i, own.source[i]);
    own.target[i] = (int32_t)own.source[i];
  }
  return EMBAG_OK;
}

INLINE embag_array array_at(embag_type type, const void *data, uint32_t length) {
  return (embag_array){.type = data ? type : EMBAG_ABSENT, .length = length, .data = (void *)data};
}

// Finds what pooling refused among `count` ids from `first`.
static embag_status find_fault(const Lookup *job, uint32_t first, uint32_t count, Failure *failure) {
  for (uint32_t i = first; i < first + count; i++) {
    if ((uint32_t)job->ids[i] >= job->table.rows) return fail_at(failure, EMBAG_BAD_ID, i, job->ids[i]);
  }
  return fail_at(failure, EMBAG_NOT_FINITE, first + first_not_finite(job->weights + first, count), 0);
}

// Single rows of float32 need no decoding, so copying them here saves a call through the host.
INLINE bool copies_rows(const Lookup *job) {
  const embag_table *table = job->table.address;
  const bool is_plain = job->table.is_near && table->bits == 32 && table->mapping_offset == 0;
  return is_plain && !job->list && job->size == 1 && !job->weights && job->padding < 0;
}

static NOINLINE void copy_rows(const Lookup *job, uint32_t samples) {
  const Lookup own = *job;
  const embag_table *table = own.table.address;
  const uint32_t *const rows = (const uint32_t *)((const uint8_t *)table + table->data_offset);
  const uint32_t pitch = table->row_bytes / sizeof *rows;
  const int32_t *id = own.ids;
  for (uint32_t sample = 0; sample < samples; sample++) {
    uint32_t *to = (uint32_t *)own.target.data + sample * own.target.stride;
    for (uint32_t bag = 0; bag < own.bags; bag++, to += own.table.dim)
      copy_words(rows + (uint32_t)*id++ * pitch, to, own.table.dim);
  }
}

// Pools `count` bags, whose bounds count from the id at `first`, each `stride` floats after the last. Without
// bounds, each has one id.
static NOINLINE embag_status pool_bags(const Lookup *job, uint32_t first, const uint32_t *bounds, uint32_t count,
                                       float *out, uint32_t stride, Failure *failure) {
  const uint32_t ids = bounds ? bounds[count] : count;
  embag_pooling pooling;
  pooling.bags = (embag_bags){
      .ids = array_at(EMBAG_I32, job->ids + first, ids),
      .bounds = array_at(EMBAG_I32, bounds, count + 1),
      .weights = array_at(EMBAG_F32, job->weights ? job->weights + first : NULL, ids),
      .layout = bounds ? EMBAG_OFFSETS_AND_END : EMBAG_ONE_ID_EACH,
      .keys = 1,
      .batch = count,
  };
  pooling.out = array_at(EMBAG_F32, out, (count - 1) * stride + job->table.dim);
  pooling.out_stride = stride;
  pooling.keeps_out = pooling.out_column = pooling.normalize = 0;
  pooling.precise = job->precise;
  pooling.feature_count = 1;
  pooling.features[0] = (embag_feature){job->table.address, 0, job->mode, job->padding, job->weights != NULL};
  return host_call(POOLING, job->table.number, &pooling) ? find_fault(job, first, ids, failure) : EMBAG_OK;
}

embag_status look_up(const Lookup *job, uint32_t samples, Failure *failure) {
  if (copies_rows(job)) {
    copy_rows(job, samples);
    return EMBAG_OK;
  }
  float *const target = job->target.data;
  if (job->list) return pool_bags(job, 0, job->list->bounds, samples, target, job->target.stride, failure);

  // Results are evenly spaced across all samples, or else within each.
  const uint32_t dim = job->table.dim;
  const bool is_even = job->bags == 1 || job->target.stride == job->bags * dim;
  const uint32_t stretch = is_even ? samples * job->bags : job->bags;
  const uint32_t stride = job->bags == 1 ? max_u32(job->target.stride, dim) : dim;
  // One more bound than bags, and the 16 readable bytes that follow an embag_array.
  uint32_t bounds[BAGS_AT_ONCE + 5];
  for (uint32_t i = 0; job->size > 1 && i <= min_u32(stretch, BAGS_AT_ONCE); i++) bounds[i] = i * job->size;

  for (uint32_t sample = 0; sample < (is_even ? 1 : samples); sample++) {
    for (uint32_t bag = 0; bag < stretch; bag += BAGS_AT_ONCE) {
      const uint32_t first = (sample * job->bags + bag) * job->size;
      float *const out = target + sample * job->target.stride + bag * stride;
      const embag_status status = pool_bags(job, first, job->size > 1 ? bounds : NULL,
                                            min_u32(stretch - bag, BAGS_AT_ONCE), out, stride, failure);
      if (status) return status;
    }
  }
  return EMBAG_OK;
}

embag_status score(const RowScoring *job, uint32_t samples) {
  const TableLink table = job->table;
  for (uint32_t sample = 0; sample < samples; sample++) {
    const float *queries = (const float *)job->source.data + sample * job->source.stride;
    float *scores = (float *)job->target.data + sample * job->target.stride;
    for (uint32_t i = 0; i < job->queries; i++) {
      embag_scoring scoring = {
          .question = {.table = table.address, .query = array_at(EMBAG_F32, queries + i * table.dim, table.dim)},
          .out = array_at(EMBAG_F32, scores + i * table.rows, table.rows),
      };
      const embag_status status = host_call(SCORING, table.number, &scoring);
      if (status) return status;
    }
  }
  return EMBAG_OK;
}
