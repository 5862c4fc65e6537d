/**
 * The best films for someone who likes the picks, each with the pick that adds most to its score.
 * @param {import('embag').Table} films
 * @param {number[]} picks at least one
 * @param {number} count
 * @param {import('embag').Where} [where] such as `{ genres: 'Comedy' }`
 */
export function recommend(films, picks, count, where) {
  // Popular films have longer rows. The weights give each pick an equal say.
  const weights = picks.map((id) => 1 / Math.hypot(...films.gather([id])));
  const taste = films.bag(picks, { mode: 'mean', weights });
  const { ids } = films.topK(taste, count, { exclude: picks, where });

  return Array.from(ids, (id) => {
    // The pick that adds most to a film's score is the nearest by angle.
    const nearest = films.topK(films.gather([id]), 1, {
      metric: 'cosine',
      candidates: picks,
    });
    return { id, because: nearest.ids[0] };
  });
}
