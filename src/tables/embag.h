// The table kernels: what each computes, and the job that it takes. ../bridge.h says how they are called.
//
// A kernel checks every id, bound and number that it reads, and its results are the same bits on any engine. Only those
// under "Filling a table" and "Changing a table" write to one.
#ifndef EMBAG_H
#define EMBAG_H

#include <stdbool.h>

#include "../bridge.h"

enum {
  EMBAG_MAX_DIM = 65536,
  EMBAG_MAX_KEYS = 16384,     // keys in one request
  EMBAG_MAX_FEATURES = 4096,  // features in one call
  EMBAG_MAX_WIDTH = 131072,   // the sum of the dims of one call's features
  EMBAG_MAX_RANKED = 65536,   // the most rows that embag_top_k ranks by itself
  EMBAG_SMALL_BAG = 256,
  EMBAG_SMALL_DIM = 4096,
  EMBAG_MAX_WANTED = 4096,  // labels that are looked up at once
  EMBAG_MAX_WANTED_BYTES = 1 << 20,
  EMBAG_MAX_FILTER_KEYS = 65536,
  EMBAG_FIELD_SLACK = 128,  // readable bytes after a field's last cell, and its last signature
  EMBAG_TABLE_SLACK = 64,   // bytes after the last row, which whole vectors may reach. Of float rows, they are zeros
};

// A table. Its parts follow it at these offsets, so it can be copied anywhere. A stored row is PyTorch's:
//
//   bits     row                                value
//   8        codes, f32 scale, f32 bias         scale · code + bias
//   4, 2     codes, f16 scale, f16 bias         likewise; column 0 is in the lowest bits of its byte
//   16, 32   floats
//
// except that the top bit of each 16-bit word of codes is flipped, so that signed 16-bit lanes can read them.
typedef struct {
  uint32_t bits;
  uint32_t dim;
  uint32_t rows;  // the number of ids
  uint32_t stored_rows;
  uint32_t row_bytes;
  uint32_t data_offset;     // row 0. Row −1 is all zero bytes, and EMBAG_TABLE_SLACK bytes follow the last row
  uint32_t mapping_offset;  // for each id, an int32: its stored row or −1 (pruned). 0 if each id is its own row
  uint32_t known_norms;     // the host's, for the threads that share the table
} embag_table;

// ---- Filling a table

typedef struct {
  embag_table *table;
  uint32_t first;
  uint32_t count;
} embag_admission;

// Checks `count` rows that were copied in as PyTorch lays them out, clears their spare bits and flips their codes.
embag_status embag_admit(const embag_admission *job);

typedef struct {
  embag_table *table;
  uint32_t first;
  uint32_t least_error;
  embag_array values;  // F32, F16, BF16 or I8
} embag_packing;

// Packs whole rows, from row `first` on. The range of a row is its minimum and maximum, which gives PyTorch's bytes, or
// with `least_error` the best that a search finds, which is never worse. At 8 bits, I8 values are kept exactly.
embag_status embag_pack(const embag_packing *job);

typedef struct {
  embag_table *table;
  embag_array codes;  // U8, one code a byte
  embag_array scales;
  embag_array biases;
  uint32_t zero_points;  // whether `biases` holds those instead, and bias = −scale · zero point
} embag_code_packing;

embag_status embag_pack_codes(const embag_code_packing *job);

typedef struct {
  embag_table *table;
  embag_array bytes;  // TorchRec's rows, `stride` bytes each: f16 scale, f16 bias, codes; or floats
  uint32_t stride;
} embag_torchrec_packing;

embag_status embag_pack_torchrec(const embag_torchrec_packing *job);

// ---- Changing a table

typedef struct {
  embag_table *table;
  embag_array ids;        // I32, checked. The id after the last is a new one
  embag_array rows;       // U8: a row for each, as a table stores it. If absent, the ids are pruned
  uint32_t *users;        // for each stored row of a table with a mapping, how many ids have it
  uint32_t used_rows;     // how many stored rows have any. The kernel keeps this and `users` up to date
  uint32_t counts_users;  // whether it first finds both, and gives a table without a mapping one, at
  uint32_t mapping_offset;
  float *norms;  // the embag_norms of the first ids, which it refreshes
  uint32_t known_norms;
} embag_change;

// Gives each id its row, in place unless another id has that too. The table must have room, and then nothing can fail.
embag_status embag_change_rows(embag_change *job);

// ---- Labels

// The words of an index, as docs/file-format.md describes them. The starts of strings follow the slots.
typedef enum { EMBAG_CHECKSUM, EMBAG_SEED, EMBAG_SLOTS } embag_index_word;

// A slot holds id + 1, then a flag that other ids have the label too, and then a fingerprint of the label.
enum {
  EMBAG_REPEATED = 1 << 25,
  EMBAG_FINGERPRINT_SHIFT = 26,
  EMBAG_MAX_PROBES = 128,  // a label lies within this many slots of its home
};

// The parts that docs/file-format.md describes, each followed by 8 readable bytes. The index may have more slots than
// that says, and anything in them.
typedef struct {
  uint32_t are_integers;
  uint32_t count;
  uint32_t slot_count;
  uint32_t key_bytes;
  uint32_t *index;
  int32_t *duplicates;  // in no file: for each id whose label is repeated, an earlier id with it, or −1
  uint8_t *forgotten;
  uint8_t *keys;
} embag_labels;

typedef struct {
  embag_labels labels;
  uint32_t first;
  uint32_t is_stringified;  // whether JSON.stringify wrote the JSON. Otherwise a rare escape is not canonical
} embag_indexing;

// JSON is canonical if JSON.stringify would write the same bytes.
typedef enum { EMBAG_INDEXED, EMBAG_NOT_CANONICAL, EMBAG_CROWDED } embag_indexed;

// Enters the labels from `first` on, which for 0 starts afresh. Crowded ones need another seed. It may lower
// `key_bytes`.
embag_indexed embag_index_labels(embag_indexing *job);

int32_t embag_labels_checksum(const embag_indexing *job);

// For a reader that has only pieces of the index: a key's home slot, with its fingerprint above that as in a slot. The
// 8 bytes after the key must be readable.
uint32_t embag_locate_label(const void *bytes, uint32_t length, uint32_t seed, uint32_t slot_count);

typedef struct {
  embag_labels labels;
  embag_array wanted;  // 64-bit integers; or U8, a list of strings as JSON.stringify writes it
  embag_array out;
} embag_finding;

enum { EMBAG_UNKNOWN = -1, EMBAG_AMBIGUOUS = -2 };

// The id of each label, or one of those two.
embag_status embag_find_labels(const embag_finding *job);

typedef struct {
  embag_labels labels;
  embag_array ids;            // I32, checked
  uint32_t knows_duplicates;  // whether embag_index_labels made the whole index, and so filled in `duplicates`
} embag_forgetting;

// Blanks the ids' labels. Stops and returns false at one for which the index must first be made anew.
bool embag_forget_labels(const embag_forgetting *job);

// ---- Fields

// What a field holds, and the cell that it has for each id:
//
//   kind      cell                                        null
//   number    a double                                    NaN
//   boolean   an int8, 0 or 1                             −1
//   string    an int32, the string's code                 −1
//   list      two int32, its start and end in `items`     −1, −1
typedef enum { EMBAG_NUMBER, EMBAG_BOOLEAN, EMBAG_STRING, EMBAG_LIST } embag_kind;

typedef struct {
  embag_kind kind;
  uint32_t rows;
  const uint8_t *values;  // the cells
  const int32_t *items;   // the codes in the lists, with 16 readable bytes on either side
  uint32_t *signatures;   // in no file: for each list, bit code % 31 of each of its items, or bit 31 for null
  uint32_t item_count;
  uint32_t string_count;
} embag_field;

// Whether every cell and item is one that can be, and the lists lie in order without overlapping.
bool embag_check_field(const embag_field *field);

typedef struct {
  embag_field field;
  embag_array ids;  // I32, checked. Every id, if absent
} embag_signing;

// Brings the signatures of some ids of a field of lists up to date.
embag_status embag_sign_lists(const embag_signing *job);

// A value matches if it is one of the keys, and a list if any of its items does. Null matches only with `takes_null`.
typedef struct {
  embag_field field;
  embag_array ids;    // I32, checked. Every id, if absent
  embag_array keys;   // U8: the bytes of distinct doubles, ascending. Each is a number, a code, or 0 or 1
  uint32_t is_range;  // whether instead they are the least and the greatest number that match
  uint32_t takes_null;
  uint32_t is_negated;
  embag_array among;  // U8, as long as `out`; or absent
  uint32_t joins;
  embag_array out;  // U8, with the host: a byte for each id
} embag_filtering;

// Makes each byte of `out` other than 0 if its id matches (or with `is_negated`, does not) and its byte of `among` is
// not 0. With `joins`, a byte that was set stays so.
embag_status embag_filter(const embag_filtering *job);

// ---- Converting arrays

typedef struct {
  embag_array ids;
  int32_t least;
  uint32_t end;
  embag_array out;
} embag_id_copy;

// Checks that each integer is at least `least` and below `end`, and gives it as an int32.
embag_status embag_copy_ids(const embag_id_copy *job);

typedef struct {
  embag_array values;   // F16 or BF16; or U8 with one or two indices into `palette`, the first in the low bits
  embag_array palette;  // 256 or 16 floats
  embag_array out;
} embag_widening;

// Gives narrow floats as float32, infinities and NaN included.
embag_status embag_widen(const embag_widening *job);

typedef struct {
  uint32_t rows;
  uint32_t stored_rows;
  embag_array mapping;  // the table's own, if it has one
  embag_array keep;     // every id, if absent
  int32_t *work;        // rows + stored_rows integers
  embag_array new_mapping;
  embag_array old_rows;  // the old stored row of each new one
} embag_renumbering;

// Plans a table that stores only the ids in `keep`.
embag_status embag_renumber(embag_renumbering *job);

// ---- Looking up. With `keeps_out`, a kernel that fails has written nothing.

typedef struct {
  const embag_table *table;
  uint32_t first;
  embag_array listed;  // stored rows, which must exist
  embag_array out;
} embag_export;

// The bytes of stored rows as PyTorch lays them out: those listed or, if that is absent, as many from `first` as fit.
embag_status embag_export_rows(const embag_export *job);

typedef struct {
  const embag_table *table;
  embag_array ids;  // every id, if absent
  embag_array out;
  uint32_t keeps_out;
} embag_lookup;

// The row of each id.
embag_status embag_gather(const embag_lookup *job);

typedef enum { EMBAG_SUM, EMBAG_MEAN, EMBAG_MAX } embag_mode;

// How `bounds` divides `ids` into bags. The first two need none.
typedef enum { EMBAG_ONE_BAG, EMBAG_ONE_ID_EACH, EMBAG_LENGTHS, EMBAG_OFFSETS, EMBAG_OFFSETS_AND_END } embag_layout;

// One table, serving the bags of one key.
typedef struct {
  const embag_table *table;
  uint32_t key;
  embag_mode mode;
  int32_t padding;    // an id to skip, or −1
  uint32_t weighted;  // whether it takes the request's weights
} embag_feature;

// The bag of key k and sample s is number k · batch + s.
typedef struct {
  embag_array ids;
  embag_array bounds;
  embag_array weights;
  embag_layout layout;
  uint32_t keys;
  uint32_t batch;
  uint32_t fault_feature;  // set by the kernel: the feature that met a bad id or weight
} embag_bags;

typedef struct {
  embag_bags bags;
  embag_array out;
  uint32_t keeps_out;
  uint32_t out_stride;  // the floats of `out` for each sample
  uint32_t out_column;  // where these features start among them
  uint32_t normalize;
  uint32_t precise;  // makes sums as exact as float32 allows, and twice as slow
  uint32_t feature_count;
  embag_feature features[EMBAG_MAX_FEATURES];
} embag_pooling;

// For each sample, and in it for each feature, the bag pooled:
//
//   kept = the bag's ids, but for the padding
//   sum  = Σ weight[i] · row(id[i]) over kept, the weights being 1 unless the feature is weighted
//   mean = sum / count(kept)
//   max  = the greatest of each column over kept; takes no weights
//
// An empty bag gives zeros. With `normalize`, each result that is not zero is scaled to unit length. A sum is within
// 1e-4 · Σ |weight| · (|scale| · largest code + |bias|) of the exact one, and no bag affects another's bits.
embag_status embag_pool(embag_pooling *job);

// One bag of unweighted ids, with room for them and for the result. The commonest call then needs nothing of the host.
typedef struct {
  int32_t ids[EMBAG_SMALL_BAG + 4];
  float out[EMBAG_SMALL_DIM + 4];
} embag_small_bag;

// Gives embag_pool's bits and returns true; or leaves a bad id, or numbers too extreme for float32, to embag_pool.
// The table's dim is EMBAG_SMALL_DIM at most, and `count` EMBAG_SMALL_BAG.
bool embag_pool_small(embag_small_bag *job, const embag_table *table, embag_mode mode, int32_t padding, uint32_t count);

// Finds what embag_pool would refuse. A feature may have no table, and its ids are then not checked.
embag_status embag_check_pooling(embag_pooling *job);

typedef struct {
  const embag_table *table;
  uint32_t key;
  embag_array values;   // the row of each id of the key. The kernel sets its length
  embag_array lengths;  // the length of each of the key's bags
} embag_sequence;

typedef struct {
  embag_bags bags;
  uint32_t feature_count;
  embag_sequence features[EMBAG_MAX_FEATURES];
} embag_sequences;

// Gives EMBAG_TOO_LONG, with the number of ids as its position, if a feature has 2^32 values or more.
embag_status embag_gather_bags(embag_sequences *job);

// ---- Searching

typedef struct {
  const embag_table *table;
  embag_array out;
} embag_census;

// The ids of a table with a mapping that are not pruned, in order. The kernel sets the length.
embag_status embag_live_ids(embag_census *job);

typedef struct {
  const embag_table *table;
  embag_array ids;  // every id, if absent
  uint32_t first;
  embag_array out;
} embag_measuring;

// The length of the row of each id from position `first`, as far as `out` holds; or NaN if it is too extreme for
// float32 to be of use.
embag_status embag_norms(const embag_measuring *job);

// What a question's `ids` are.
typedef enum {
  EMBAG_GIVEN_IDS,
  EMBAG_LIVE_IDS,  // embag_live_ids, and `norms` are of the first of those
} embag_listing;

// An id's score is its row's dot product with the query, or their cosine (0 if either is zero), plus its bias.
typedef struct {
  const embag_table *table;
  embag_array ids;  // every id, if absent
  embag_array query;
  uint32_t cosine;
  embag_array bias;   // with the host: one for each id of the table, if present
  embag_array norms;  // embag_norms of the first ids of the table. They change no result, only speed
  embag_listing listing;
} embag_question;

typedef struct {
  embag_question question;
  embag_array out;
  uint32_t keeps_out;
} embag_scoring;

embag_status embag_scores(const embag_scoring *job);

// The best ids and their scores: best first, with ties to the lower id. The kernel sets the lengths.
//
// If more than EMBAG_MAX_RANKED may be wanted, a search gives every id that qualifies in `unranked` instead, in a form
// that embag_rank knows.
typedef struct {
  embag_array ids;
  embag_array scores;
  embag_array unranked;  // U64
  uint32_t unranked_count;
  int32_t exponent;
} embag_results;

typedef struct {
  embag_question question;
  embag_array excluded;
  embag_array mask;  // with the host: a byte for each id of the table, if present
  uint32_t k;
  int32_t padding;
  float least_score;
  uint32_t takes_least;  // whether a score of exactly `least_score` is enough
  embag_results results;
} embag_search;

// The best k distinct ids of the question that are not pruned, `padding`, excluded, masked by a 0 or below the least
// score.
embag_status embag_top_k(embag_search *job);

typedef struct {
  embag_results results;
  uint32_t k;  // from 1 to the number of unranked ids
  void *work;  // 16 · k bytes
} embag_ranking;

embag_status embag_rank(embag_ranking *job);

#endif
