// A request's values, on their way into a piece's buffers.
#include "../tables/bounds.h"
#include "steps.h"

typedef struct {
  embag_bags bags;
  request from;
} Reader;

_Static_assert(sizeof(Reader) <= sizeof(embag_bags) + READER_BYTES, "a reader has room");

embag_status open_lists(const Phase *phase, Failure *failure) {
  const Reader *opened = NULL;
  for (List *list = phase->lists; list < phase->lists + phase->list_count; list++) {
    Reader *reader = list->reader;
    failure->culprit = reader;
    // The keys of one reader are neighbours.
    const embag_status status = reader == opened ? EMBAG_OK : open_request(&reader->from, &reader->bags, false);
    if (status) return status;
    opened = reader;
  }
  return EMBAG_OK;
}

NOINLINE embag_status advance_lists(const Phase *phase, Range *piece, Failure *failure) {
  const List *const end = phase->lists + phase->list_count;
  for (List *list = phase->lists; list < end; list++) {
    Reader *reader = list->reader;
    list->first = piece->first == 0 ? reader->from.key_starts[list->key] : list->first + list->count;
    failure->culprit = reader;
    const uint32_t bag = list->key * reader->bags.batch + piece->first;
    const embag_status status = read_bounds(&reader->from, bag, piece->count, list->first, list->bounds);
    if (status) return status;
    for (uint32_t i = 0; i <= piece->count; i++) list->bounds[i] -= list->first;
    while (list->bounds[piece->count] > MAX_LIST_VALUES && piece->count > 1) piece->count--;
    failure->culprit = list;
    if (list->bounds[piece->count] > MAX_LIST_VALUES) return fail_at(failure, EMBAG_TOO_LONG, 0, list->bounds[1]);
  }
  for (List *list = phase->lists; list < end; list++) list->count = list->bounds[piece->count];
  return EMBAG_OK;
}

static uint32_t first_nan(const float *values, uint32_t count) {
  uint32_t at = first_not_finite(values, count);
  while (at < count && values[at] == values[at]) at++;
  return at;
}

embag_status read_input(const Transfer *job, const embag_array *array, Range range, Failure *failure) {
  const uint32_t count = range.count * job->count;
  read_array(array, range.first * job->count, count, job->data);
  if (array->type == EMBAG_I32) {
    // From the end, so that no integer is overwritten before it is read.
    for (uint32_t i = count; i-- > 0;) {
      int32_t value;
      __builtin_memcpy(&value, (int32_t *)job->data + i, sizeof value);
      const int64_t wide = value;
      __builtin_memcpy((int64_t *)job->data + i, &wide, sizeof wide);
    }
  }
  const uint32_t sound = job->refuses_nan ? first_nan(job->data, count) : count;
  return sound < count ? fail_at(failure, EMBAG_NOT_FINITE, sound, 0) : EMBAG_OK;
}

void read_key(const KeyReading *job, const List *list, Range range) {
  Reader *reader = list->reader;
  window *view = job->takes_weights ? &reader->from.weights : &reader->from.ids;
  for (uint32_t done = 0; done < range.count; done += WINDOW) {
    const uint32_t count = min_u32(range.count - done, WINDOW);
    const int32_t *values = read_window(view, range.first + done, count, range.first + range.count);
    for (uint32_t i = 0; i < count; i += 4)
      wasm_v128_store((int32_t *)job->target + done + i, wasm_v128_load(values + i));
  }
}
