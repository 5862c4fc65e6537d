// The kernels of an index: what each computes, and the job that it takes. ../bridge.h says how they are called.
//
// An index is an inverted file. Its rows are rotated into an embag_space, and clustered around centroids. It keeps two
// things for each row:
//
// - Codes, from which every score comes: row ≈ factor · centroid + residual. The residual is a packed row of a table,
//   after a tag that takes the place of its first columns. That centroid is the row's anchor, and never changes.
// - An entry in the lists of two centroids, with one bit for each column. A search scans entries to estimate scores,
//   and reads the codes of only the most promising rows. Entries are made from the codes, so no file holds them.
//
// The estimates are those of RaBitQ, their layout is that of FAISS's FastScan, and the second list is ScaNN's SOAR.
#ifndef EMBAG_SEARCH_H
#define EMBAG_SEARCH_H

#include "../tables/embag.h"

enum {
  EMBAG_MAX_INDEX_DIM = 8192,
  EMBAG_MAX_BUILT_LISTS = 32768,
  EMBAG_MAX_LISTS = 40960,  // once long ones have been split
  EMBAG_MAX_GROUPS = 512,
  EMBAG_TAG_BYTES = 14,
  EMBAG_BLOCK_ENTRIES = 16,      // entries lie in blocks of this many,
  EMBAG_BLOCK_HEAD_BYTES = 224,  // each of this size plus two bytes for each column
  EMBAG_MATCHES = 12,
  EMBAG_MAX_EXCLUDED = 32768,
  EMBAG_MAX_SHORTLISTED = 16384,
  EMBAG_MAX_PROBED_K = 16384,  // a search for more rows than this must score all
};

// Rows are padded with zeros to a `width` that is a multiple of 16, turned by one fixed rotation, and multiplied by a
// `unit` that suits float16.
typedef struct {
  uint32_t dim;
  uint32_t width;
  uint32_t cosine;  // whether every row that is not zeros counts as having length 1
  float unit;
} embag_space;

// ---- Clustering

// A rotated row, as clustering needs it. Its direction follows: `width` int16 values with a length of 32,767.
typedef struct {
  float length;
  uint32_t padding[3];
} embag_point;

typedef struct {
  embag_space space;
  embag_array values;  // F32
  embag_array chosen;  // the rows to rotate, which must exist. All, if absent
  embag_array rows;    // each result may be absent
  embag_array points;  // U8
} embag_rotation;

embag_status embag_rotate(const embag_rotation *job);

// A coarse quantizer: centroids in groups, which spare a point from being compared with all of them. Those of group g
// run from starts[g] to starts[g + 1], and its own point is the mean of theirs.
typedef struct {
  embag_array centroids;  // U8: points
  embag_array groups;     // likewise. If absent, all centroids are one group
  embag_array starts;
} embag_coarse;

typedef struct {
  embag_coarse coarse;
  uint32_t width;
  embag_array points;
  uint32_t near_groups;  // how many to look in, up to EMBAG_MATCHES
  uint32_t lists_each;   // 1 or 2
  embag_array lists;
} embag_assignment;

// For each point, its nearest centroid. A second is one that is near too, but in another direction, so that a query
// that misses the first is likely to reach it.
embag_status embag_assign(const embag_assignment *job);

typedef struct {
  float score;
  int32_t number;  // −1 if there are no more
} embag_match;

typedef struct {
  uint32_t width;
  embag_array queries;  // points
  embag_array points;
  embag_array matches;  // U8
} embag_matching;

// For each query, the EMBAG_MATCHES points with the greatest dot product, best first. A product is off by about 1e-5 of
// the two lengths.
embag_status embag_match_points(const embag_matching *job);

typedef struct {
  uint32_t width;
  embag_array points;
  embag_array lists;  // −1 leaves a point out
  embag_array sums;   // F32: for each list, the sum of its points and then their count and three zeros
} embag_summing;

embag_status embag_add_points(const embag_summing *job);

typedef struct {
  uint32_t width;
  embag_array sums;  // if present, each row whose sum has any points first becomes their mean,
  float length;      // and is scaled to this length unless it is 0
  embag_array rows;  // rotated already
  embag_array points;
} embag_averaging;

// Makes points of rows.
embag_status embag_average(const embag_averaging *job);

// ---- Encoding

typedef struct {
  embag_table *table;     // with a stored row for each row
  embag_array rows;       // rotated
  embag_array centroids;  // U8: the stored rows of their table. A row's anchor is that of its first list
  embag_array residuals;  // as wide as the table
  embag_array ids;
  embag_array lists;  // two for each row
} embag_encoding;

// Writes the residuals that are to be packed into the table. They are clipped, so that the grid between their extremes
// is the best for normally distributed values.
embag_status embag_subtract(const embag_encoding *job);

// Once they are packed, scales each so that its error is at right angles to the true residual, and tags it with a
// factor that leaves no error along the anchor.
embag_status embag_tag_rows(const embag_encoding *job);

typedef struct {
  const embag_table *rows;
  uint32_t id_count;
  uint32_t list_count;
  uint32_t is_whole;    // whether the table has all rows of an index, by their ids
  uint32_t has_copies;  // whether a row may be stored twice
  embag_array sizes;    // if present, the number of entries that each list needs
} embag_tag_check;

// Refuses a stored row whose tag is out of range, or disagrees with the mapping. The kernels below trust the tags.
embag_status embag_check_tags(const embag_tag_check *job);

// ---- An index in memory

// Each array has an element for each list, and room for a whole number of blocks.
typedef struct {
  embag_space space;
  const embag_table *rows;
  const embag_table *centroids;  // 8 bits
  uint32_t *first_blocks;
  uint32_t *sizes;
  uint32_t *anchored;        // how many rows have the centroid as their anchor
  float *reaches;            // what the list's best score may add to its centroid's, for a query of length 1
  float *squares;            // of the centroids' lengths
  float *mean;               // `width` values: the mean of the centroids
  uint8_t *centroid_blocks;  // an entry for each centroid, as if in a list around that mean
  uint8_t *blocks;           // NULL if the index is remote. `rows` then has only those that were just fetched
} embag_index;

// Fills in `squares`, `mean` and `centroid_blocks`.
embag_status embag_describe_centroids(const embag_index *job);

typedef struct {
  embag_index index;
  embag_array ids;    // checked, ascending and distinct. Those without a row are passed over
  embag_array lists;  // for embag_link: if present, two for each id, which replace those in its tag
} embag_linking;

// Gives each id an entry in the lists that its tag names. They must have room.
embag_status embag_link(const embag_linking *job);

// Takes those entries out again.
embag_status embag_unlink(const embag_linking *job);

typedef struct {
  embag_index index;
  embag_array lists;
  uint32_t has_copies;  // whether a row counts in its second list too
  embag_array ids;      // with room for all entries of those lists
  embag_array starts;   // where each list starts among the ids, and then their number
} embag_membership;

embag_status embag_members(const embag_membership *job);

typedef struct {
  embag_index index;
  embag_array ids;      // checked
  uint32_t is_rotated;  // whether to leave the rows in the index's space
  embag_array out;
} embag_decoding;

// The row of each id, or zeros.
embag_status embag_decode(const embag_decoding *job);

// ---- Searching

typedef struct {
  embag_index index;
  embag_array query;
  embag_array ids;   // checked
  embag_array bias;  // with the host: one for each id of the index, if present
  embag_array out;
} embag_index_scoring;

// The score of each id's codes, plus its bias.
embag_status embag_score_ids(const embag_index_scoring *job);

typedef struct {
  uint32_t id_count;
  embag_array mask;  // either may be absent
  embag_array bias;
  uint32_t most;  // at most EMBAG_MAX_SHORTLISTED
  embag_array ids;
  uint32_t unmasked;  // set by the kernel, as is the next
  float bias_limit;
} embag_shortlisting;

// Lists the ids that are worth scoring whichever lists they are in: those that are not masked, and whose bias is over a
// limit. The limit is −∞ if no more than `most` are unmasked, and otherwise leaves about that many at most.
embag_status embag_shortlist(embag_shortlisting *job);

// How many lists a search scans. It always goes on until it has k rows.
typedef struct {
  uint32_t probes;         // this many, or if 0 until the late lists give next to nothing,
  uint32_t least_entries;  // but at least this many entries,
  uint32_t list_entries;   // of which one list counts for no more than this
  float margin;            // a row is scored if its estimate is within this many standard errors of entering
  uint32_t scores_all;     // whether instead every row is scored
} embag_effort;

typedef struct {
  embag_index index;
  embag_array query;
  uint32_t id_count;
  uint32_t has_gaps;     // whether changes have left stored rows that no id leads to
  embag_array excluded;  // at most EMBAG_MAX_EXCLUDED
  embag_array mask;      // with the host, as is the bias
  embag_array bias;
  embag_array shortlist;  // checked and distinct ids, to score first. Of a remote index, those of `rows`
  float bias_limit;       // as embag_shortlist gave it. With −∞, no list is scanned
  uint32_t k;
  embag_effort effort;
  embag_results results;
  uint32_t scanned;  // how many lists. The kernel updates it

  // A remote search pauses at the first list that it lacks, and gives no results. The host fetches the lists that it
  // wants, in that order, and calls again with the same `scanned` and with `saved` as `resumed`.
  uint32_t has_copies;  // whether lists hold their second entries' rows too
  uint32_t fetched;     // how many lists `rows` has
  embag_array resumed;  // U8
  embag_array saved;
  embag_array wanted;  // with room for every list
  uint32_t wanted_count;
} embag_index_search;

// The best k rows that it finds, by the scores of embag_score_ids, leaving out those that are excluded or masked.
embag_status embag_search_index(embag_index_search *job);

#endif
