// Seeded rows and queries of the kinds that recommenders have. Each family is `(random, count, dim) => { rows, query }`,
// where `rows` is flat and `query()` makes a new one. `topics` has the topic of each row.

function around(random, count, dim, topicCount, rowOf) {
  const centres = Array.from({ length: topicCount }, () => random.normals(dim));
  // A few topics have most rows.
  const topic = () => Math.floor(topicCount * random.uniform() ** 2);
  const topics = Int32Array.from({ length: count }, topic);
  const rows = new Float32Array(count * dim);
  for (let id = 0; id < count; id++) rows.set(rowOf(centres[topics[id]], centres[topic()]), id * dim);
  return { rows, topics, centres, topic };
}

/** Tight clusters. A query is the mean of ten rows, so it lies in none of them. */
export function clusters(random, count, dim) {
  const made = around(random, count, dim, count / 100, (centre) =>
    centre.map((value) => value + 0.6 * random.normal()),
  );
  function query() {
    const mean = new Float32Array(dim);
    for (const id of random.ids(10, count)) for (let j = 0; j < dim; j++) mean[j] += made.rows[id * dim + j] / 10;
    return mean;
  }
  return { ...made, query };
}

/** Factors as ALS gives them: popular items are long, and the last column is a bias, which every user multiplies by 1. */
export function factors(random, count, dim) {
  const common = random.normals(dim);
  const made = around(random, count, dim, count / 200, (first, second) => {
    const popularity = random.normal();
    const size = 0.1 * Math.exp(0.5 * popularity);
    const row = first.map((value, j) => size * (value + 0.5 * second[j] + 0.4 * common[j] + 0.7 * random.normal()));
    return row.with(-1, 0.3 * popularity + 0.2 * random.normal());
  });
  function query() {
    const tastes = [0, 1, 2].map(() => made.centres[made.topic()]);
    const user = common.map(
      (value, j) => 0.1 * (0.4 * value + tastes[0][j] + tastes[1][j] + tastes[2][j] + random.normal()),
    );
    return user.with(-1, 1);
  }
  return { ...made, query };
}

/** Rows of two topics each, and queries that are like them. */
export function topics(random, count, dim) {
  const mix = (first, second) => first.map((value, j) => value + 0.7 * second[j] + 0.8 * random.normal());
  const made = around(random, count, dim, count / 100, mix);
  return { ...made, query: () => mix(made.centres[made.topic()], made.centres[made.topic()]) };
}

/** Each row is there twelve times, in no order. */
export function repeated(random, count, dim) {
  const distinct = Math.ceil(count / 12);
  const made = topics(random, Math.ceil(distinct / 100) * 100, dim);
  const rows = new Float32Array(count * dim);
  for (let id = 0; id < count; id++)
    rows.set(made.rows.subarray((id % distinct) * dim, ((id % distinct) + 1) * dim), id * dim);
  return { rows, topics: Int32Array.from({ length: count }, (_, id) => made.topics[id % distinct]), query: made.query };
}

/** No clusters at all, so the lists say little. */
export function noise(random, count, dim) {
  const rows = Float32Array.from(random.normals(count * dim));
  return {
    rows,
    topics: Int32Array.from({ length: count }, () => random.below(100)),
    query: () => random.normals(dim),
  };
}
