// The executor: runs the steps of a program on one piece of the batch after another.
#include "steps.h"

_Static_assert(sizeof(Mapping) <= sizeof(((Step *)0)->job) && sizeof(Convolution) <= sizeof(((Step *)0)->job),
               "a step holds the largest jobs");

static embag_status run_step(Execution *run, const Step *step, Range range) {
  const void *job = step->job;
  const Transfer *transfer = job;
  const uint32_t count = range.count;
  switch (step->kernel) {
    case READ: return read_input(transfer, &run->arrays[transfer->array], range, &run->failure);
    case READ_KEY: read_key(job, step->list, range); break;
    case WRITE:
      write_array(&run->arrays[transfer->array], range.first * transfer->count, count * transfer->count,
                  transfer->data);
      break;
    case CAST_IDS: return cast_ids(job, count, &run->failure);
    case LOOK_UP: return look_up(job, count, &run->failure);
    case SCORE: return score(job, count);
    case MAP: return map(job, count);
    case REDUCE: reduce(job, count); break;
    case SELECT: select_along(job, count); break;
    case TAKE:
    case SCATTER: return move_along(job, step->kernel == SCATTER, count, &run->failure);
    case SORT: sort_along(job, count); break;
    case SOFTMAX: softmax(job, count); break;
    case NORMALIZE: normalize(job, count); break;
    case MULTIPLY: multiply_floats(job, count); break;
    case DENSE: dense(job, count); break;
    case QUANTIZE_CODES: return quantize(job, count);
    case DEQUANTIZE_CODES: return dequantize(job, count);
    case REARRANGE_CODES: return rearrange(job, count);
    case ADD_CODES: return add(job, count);
    case UPSAMPLE_CODES: return upsample(job, count);
    case CONVOLVE_CODES: return convolve(job, count);
  }
  return EMBAG_OK;
}

static NOINLINE embag_status run_phase(Execution *run, const Phase *phase, uint32_t samples) {
  embag_status status = open_lists(phase, &run->failure);
  for (Range piece = {0, 0}; !status && piece.first < samples; piece.first += piece.count) {
    piece.count = min_u32(samples - piece.first, run->piece);
    run->failure.sample = piece.first;
    status = advance_lists(phase, &piece, &run->failure);
    for (const Step *step = phase->steps; !status && step < phase->steps + phase->step_count; step++) {
      const List *list = step->list;
      const Range range = list ? (Range){list->first, list->count} : piece;
      run->failure.culprit = step;
      if (range.count > 0) status = run_step(run, step, range);
    }
  }
  return status;
}

EXPORT("execute") embag_status execute(Execution *job) {
  const embag_status status = run_phase(job, &job->shared, job->samples > 0);
  return status ? status : run_phase(job, &job->each, job->samples);
}
