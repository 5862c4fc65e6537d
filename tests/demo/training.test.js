// Trains again in PyTorch, to check the committed files, and to measure the held-out recall through embag itself.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, test } from 'node:test';
import { recommend } from '../../web/films/js/recommend.js';
import { temporaryFolder } from '../support/folders.js';
import { PYTHON, ROOT, withoutPyTorch, withoutRatings } from '../support/needs.js';
import { catalogue, DATA, loadFilms, readJson } from './support.js';

const skip = withoutPyTorch() || withoutRatings();

/** Rounding can swap two films that nearly tie, and one swap moves the recall by up to 0.0003. */
const RECALL_TOLERANCE = 0.001;

const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

describe('training', { skip }, () => {
  const published = readJson(DATA, 'recall.json');
  const [retrained, splits] = [temporaryFolder(), temporaryFolder()];

  /** `prepare` gives, for one split, the function from a user's known likes to their top ten. */
  async function measureRecall(prepare) {
    const recalls = [];
    for (const name of readdirSync(splits)) {
      const users = readJson(splits, name, 'users.json');
      const topTen = await prepare(join(splits, name), users);
      const recallOf = ({ known, heldOut }) =>
        topTen(known).filter((id) => heldOut.includes(id)).length / heldOut.length;
      recalls.push(mean(users.map(recallOf)));
    }
    return mean(recalls);
  }

  before(() => {
    // The matrices are small, so more threads would only wait on each other.
    const env = { ...process.env, OMP_NUM_THREADS: '1', PYTHONPATH: 'tools/exporter', LC_ALL: 'C' };
    execFileSync(PYTHON, ['web/films/training/train.py', retrained, '--splits', splits], { cwd: ROOT, env });
  });

  test('gives the committed titles, genres and table', async () => {
    assert.deepEqual(readJson(retrained, 'films.json'), readJson(DATA, 'films.json'));
    for (const bits of [8, 4, 2]) {
      const { genres } = (await loadFilms(bits, retrained)).fieldsOf([...catalogue.films.keys()]);
      assert.deepEqual(genres, (await loadFilms(bits)).fieldsOf([...catalogue.films.keys()]).genres);
    }
    const [fresh, committed] = [(await loadFilms(32, retrained)).unpack(), (await loadFilms(32)).unpack()];
    assert.equal(fresh.length, committed.length);
    assert.ok(fresh.every((value, at) => Math.abs(value - committed[at]) < 1e-5));
  });

  test('holds out a fifth of the likes, and none that it trains on', () => {
    const users = readJson(splits, '0', 'users.json');
    assert.ok(users.every(({ known, heldOut }) => !heldOut.some((id) => known.includes(id))));
    const [known, heldOut] = ['known', 'heldOut'].map((part) => users.flatMap((user) => user[part]).length);
    assert.ok(Math.abs(heldOut / (known + heldOut) - 0.2) < 0.01);
  });

  for (const bits of [32, 8, 4, 2]) {
    test(`the page's own code reaches the published recall at ${bits} bits`, async () => {
      const recall = await measureRecall(async (folder) => {
        const films = await loadFilms(bits, folder);
        return (known) => recommend(films, known, 10).map(({ id }) => id);
      });
      assert.ok(Math.abs(recall - published[bits]) < RECALL_TOLERANCE, `${recall} against ${published[bits]}`);
    });
  }

  test('the most liked films reach the published baseline', async () => {
    const recall = await measureRecall((_, users) => {
      const likes = catalogue.films.map(() => 0);
      for (const id of users.flatMap(({ known }) => known)) likes[id]++;
      const ranked = [...likes.keys()].sort((a, b) => likes[b] - likes[a]);
      return (known) =>
        ranked
          .slice(0, known.length + 10)
          .filter((id) => !known.includes(id))
          .slice(0, 10);
    });
    assert.ok(Math.abs(recall - published.popular) < RECALL_TOLERANCE, `${recall} against ${published.popular}`);
  });
});
