// Labels, and the hash index that finds them. docs/file-format.md specifies both.
#include "pieces.h"

enum {
  VACATED = EMBAG_REPEATED - 1,  // a slot whose label was forgotten. No id is this large
  AT_ONCE = 32,                  // the keys whose slots are brought into the cache together
};

typedef struct {
  const uint8_t *bytes;  // followed by 8 readable others
  uint32_t length;
} key;

INLINE uint32_t *slots_of(const embag_labels *labels) { return labels->index + EMBAG_SLOTS; }
INLINE uint32_t *starts_of(const embag_labels *labels) { return slots_of(labels) + labels->slot_count; }
INLINE uint32_t id_in(uint32_t slot) { return slot % EMBAG_REPEATED - 1; }

INLINE bool is_taken(const uint32_t *slot) { return slot && *slot && *slot != VACATED; }

INLINE uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

// The word at `at`, without the bytes after the key.
INLINE uint64_t word_of(key text, uint32_t at) {
  uint64_t word;
  __builtin_memcpy(&word, text.bytes + at, sizeof word);
  return text.length - at < 8 ? word & ~(~0ULL << 8 * (text.length - at)) : word;
}

static NOINLINE uint64_t hash(const void *bytes, uint32_t length, uint64_t seed) {
  const uint64_t step = mix(seed + 1) | 1;
  uint64_t sum = length;
  uint64_t salt = 0;
  for (uint32_t at = 0; at < length; at += 8) sum += mix(word_of((key){bytes, length}, at) + (salt += step));
  return mix(sum);
}

// An index from a file may say anything, and then the key is empty.
INLINE key key_at(const embag_labels *labels, uint32_t id) {
  if (id >= labels->count) return (key){labels->keys, 0};
  if (labels->are_integers) return (key){labels->keys + 8 * id, 8};
  const uint32_t start = starts_of(labels)[id];
  const uint32_t end = starts_of(labels)[id + 1];
  return start < end && end <= labels->key_bytes ? (key){labels->keys + start, end - 1 - start}
                                                 : (key){labels->keys, 0};
}

INLINE uint32_t home_of(uint32_t slot_count, uint64_t code) { return (code >> 32) * slot_count >> 32; }
INLINE uint32_t fingerprint_of(uint64_t code) { return (uint32_t)code << EMBAG_FINGERPRINT_SHIFT; }
INLINE uint32_t fingerprint_in(uint32_t slot) { return slot >> EMBAG_FINGERPRINT_SHIFT << EMBAG_FINGERPRINT_SHIFT; }

EXPORT("locateLabel")
uint32_t embag_locate_label(const void *bytes, uint32_t length, uint32_t seed, uint32_t slot_count) {
  const uint64_t code = hash(bytes, length, seed);
  return fingerprint_of(code) | home_of(slot_count, code);
}

// The slot of the key, or else the free one that it would take; NULL if there is neither.
static NOINLINE uint32_t *find_slot(const embag_labels *labels, const uint8_t *bytes, uint32_t length, uint64_t code) {
  const key wanted = {bytes, length};
  uint32_t *vacated = NULL;
  for (uint32_t probe = 0, place = home_of(labels->slot_count, code); probe < EMBAG_MAX_PROBES; probe++, place++) {
    if (place == labels->slot_count) place = 0;
    uint32_t *slot = slots_of(labels) + place;
    if (*slot == 0) return vacated ? vacated : slot;
    if (*slot == VACATED && !vacated) vacated = slot;
    if (fingerprint_in(*slot) != fingerprint_of(code)) continue;
    const key held = key_at(labels, id_in(*slot));
    if (held.length != length) continue;
    uint32_t at = 0;
    while (at < length && word_of(held, at) == word_of(wanted, at)) at += 8;
    if (at >= length && length > 0) return slot;
  }
  return vacated;
}

static NOINLINE uint32_t *slot_of_id(const embag_labels *labels, uint32_t id, uint64_t *code) {
  const key own = key_at(labels, id);
  *code = hash(own.bytes, own.length, labels->index[EMBAG_SEED]);
  return find_slot(labels, own.bytes, own.length, *code);
}

// Where the JSON string that starts at `at` ends, after its quote. Clears `is_canonical` if JSON.stringify may write it
// in another way.
static NOINLINE uint32_t skip_string(const uint8_t *text, uint32_t at, uint32_t end, bool *is_canonical) {
  for (at++; at < end && text[at] != '"'; at++) {
    if (text[at] < ' ') *is_canonical = false;
    if (text[at] != '\\') continue;
    const uint8_t next = text[++at];
    if (next != '"' && next != '\\' && next != 'n' && next != 'r' && next != 't') *is_canonical = false;
  }
  return at + 1;
}

// Finds the starts of the labels from `first` on, and closes the gaps that forgotten ones left. Tells whether the JSON
// is canonical.
static bool find_starts(embag_indexing *job) {
  embag_labels *labels = &job->labels;
  uint8_t *text = labels->keys;
  const uint32_t end = labels->key_bytes;
  uint32_t *starts = starts_of(labels);
  bool is_canonical = text[0] == '[';
  if (job->first == 0) starts[0] = 1;
  uint32_t at = starts[job->first];
  for (uint32_t id = job->first; id < labels->count; id++, at++) {
    const uint32_t from = at;
    if (at >= end || text[at] != '"') return false;
    at = skip_string(text, at, end, &is_canonical);
    const uint32_t length = at - from;
    while (job->is_stringified && at < end && text[at] == ' ') at++;
    if (at >= end || text[at] != (id + 1 < labels->count ? ',' : ']')) return false;
    if (starts[id] < from) __builtin_memmove(text + starts[id], text + from, length);
    text[starts[id] + length] = text[at];
    starts[id + 1] = starts[id] + length + 1;
  }
  // The text must end with the list, whose brackets take 2 bytes if it is empty.
  if (!(is_canonical || job->is_stringified) || (labels->count ? at : 2) != end) return false;
  if (labels->count) labels->key_bytes = starts[labels->count];
  return true;
}

EXPORT("indexLabels") COMPACT embag_indexed embag_index_labels(embag_indexing *job) {
  const embag_labels *labels = &job->labels;
  if (!labels->are_integers && !find_starts(job)) return EMBAG_NOT_CANONICAL;
  if (job->first == 0) __builtin_memset(slots_of(labels), 0, labels->slot_count * sizeof(uint32_t));
  for (uint32_t id = job->first; id < labels->count; id++) {
    if (labels->forgotten[id]) continue;
    uint64_t code;
    uint32_t *slot = slot_of_id(labels, id, &code);
    if (!slot) return EMBAG_CROWDED;
    const bool repeats = is_taken(slot);
    if (repeats && !(*slot & EMBAG_REPEATED)) labels->duplicates[id_in(*slot)] = -1;
    if (repeats) labels->duplicates[id] = (int32_t)id_in(*slot);
    *slot = fingerprint_of(code) | repeats * EMBAG_REPEATED | (id + 1);
  }
  return EMBAG_INDEXED;
}

EXPORT("labelsChecksum") COMPACT int32_t embag_labels_checksum(const embag_indexing *job) {
  const embag_labels *labels = &job->labels;
  const uint32_t words = 1 + labels->slot_count + (labels->are_integers ? 0 : labels->count + 1);
  const uint64_t of_index = hash(labels->index + EMBAG_SEED, words * sizeof(uint32_t), 0);
  return (int32_t)hash(labels->keys, labels->key_bytes, hash(labels->forgotten, labels->count, of_index));
}

EXPORT("findLabels") embag_status embag_find_labels(const embag_finding *job) {
  uint8_t text[EMBAG_MAX_WANTED_BYTES + 8];
  int32_t ids[EMBAG_MAX_WANTED];
  const embag_labels *labels = &job->labels;
  read_array(&job->wanted, 0, job->wanted.length, text);
  uint32_t at = !labels->are_integers;
  for (uint32_t first = 0; first < job->out.length; first += AT_ONCE) {
    const uint32_t count = min_u32(job->out.length - first, AT_ONCE);
    key keys[AT_ONCE];
    uint64_t codes[AT_ONCE];
    for (uint32_t i = 0; i < count; i++) {
      bool is_canonical;
      keys[i] =
          (key){text + at, labels->are_integers ? 8 : skip_string(text, at, job->wanted.length, &is_canonical) - at};
      at += keys[i].length + !labels->are_integers;
      codes[i] = hash(keys[i].bytes, keys[i].length, labels->index[EMBAG_SEED]);
    }
    // Each label takes two or three reads from main memory, one after another. These loops overlap those of many.
    uint32_t likely[AT_ONCE];
    for (uint32_t i = 0; i < count; i++) likely[i] = id_in(slots_of(labels)[home_of(labels->slot_count, codes[i])]);
    for (uint32_t i = 0; i < count; i++) touch(key_at(labels, likely[i]).bytes);
    for (uint32_t i = 0; i < count; i++) {
      const uint32_t *slot = find_slot(labels, keys[i].bytes, keys[i].length, codes[i]);
      ids[first + i] = !is_taken(slot)          ? EMBAG_UNKNOWN
                       : *slot & EMBAG_REPEATED ? EMBAG_AMBIGUOUS
                                                : (int32_t)id_in(*slot);
    }
  }
  write_array(&job->out, 0, job->out.length, ids);
  return EMBAG_OK;
}

static int32_t skip_forgotten(const embag_labels *labels, int32_t id) {
  while (id >= 0 && labels->forgotten[id]) id = labels->duplicates[id];
  return id;
}

// Mends the slot of a label that one of several ids has lost. Only the first two of the others need be exact.
static uint32_t without_forgotten(const embag_labels *labels, uint32_t slot) {
  const int32_t first = skip_forgotten(labels, (int32_t)id_in(slot));
  labels->duplicates[first] = skip_forgotten(labels, labels->duplicates[first]);
  return fingerprint_in(slot) | (labels->duplicates[first] >= 0) * EMBAG_REPEATED | (first + 1);
}

EXPORT("forgetLabels") COMPACT bool embag_forget_labels(const embag_forgetting *job) {
  const embag_labels *labels = &job->labels;
  for (uint32_t i = 0; i < job->ids.length; i++) {
    uint32_t id;
    uint64_t code;
    read_array(&job->ids, i, 1, &id);
    if (labels->forgotten[id]) continue;
    uint32_t *slot = slot_of_id(labels, id, &code);
    const key own = key_at(labels, id);
    if (!job->knows_duplicates && (!is_taken(slot) || *slot & EMBAG_REPEATED || own.length < 2)) return false;
    labels->forgotten[id] = true;
    *slot = *slot & EMBAG_REPEATED ? without_forgotten(labels, *slot) : VACATED;
    __builtin_memset((void *)own.bytes, labels->are_integers ? 0 : ' ', own.length);
    if (!labels->are_integers) __builtin_memset((void *)own.bytes, '"', 2);
  }
  return true;
}
