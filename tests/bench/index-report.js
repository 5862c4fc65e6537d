// Markdown tables of the index benchmark's curves.
import { digits, duration } from './report.js';

const TARGETS = [0.9, 0.94, 0.98];

/** The time at which a curve first reaches a recall, interpolated on a log scale of time. Undefined if it never does. */
function microsAt({ points }, target) {
  const reached = points.findIndex(({ recall }) => recall >= target);
  if (reached <= 0) return points[reached]?.micros;
  const [below, above] = points.slice(reached - 1);
  return below.micros * (above.micros / below.micros) ** ((target - below.recall) / (above.recall - below.recall));
}

function printTable(heading, rows) {
  const lines = [heading, heading.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`);
  console.log(`\n${lines.join('\n')}`);
}

function printSummary(curves, rows) {
  printTable(
    ['Index', 'Build, CPU s', 'Bytes a row', 'Lists', 'Recall of all lists', ...TARGETS.map((at) => `Query at ${at}`)],
    curves.map((curve) => [
      curve.contender,
      digits(curve.buildSeconds),
      Math.round(curve.bytes / rows),
      curve.lists ?? '',
      curve.lists ? curve.points.at(-1).recall.toFixed(3) : '',
      ...TARGETS.map((target) => microsAt(curve, target)).map((micros) => (micros ? duration(micros) : 'not reached')),
    ]),
  );
}

function printPoints(curves) {
  printTable(
    ['Index', 'Probes or expansion', 'Recall@10', 'Query'],
    curves.flatMap(({ contender, points, byDefault = [], claimed }) =>
      [...points, byDefault]
        .flat()
        .map(({ effort, recall, micros }) => [
          contender,
          effort === 'default' ? `the default, which claims ${claimed.toFixed(3)}` : effort,
          recall.toFixed(3),
          duration(micros),
        ]),
    ),
  );
}

function printRatios(curves) {
  const ours = curves.filter(({ contender }) => contender.startsWith('embag'));
  const peers = curves.filter((curve) => !ours.includes(curve));
  if (ours.length === 0 || peers.length === 0) return;
  function ratioAt(curve, target) {
    const ratio = Math.min(...peers.map((peer) => microsAt(peer, target) ?? Infinity)) / microsAt(curve, target);
    return Number.isFinite(ratio) ? `${digits(ratio)}×` : '';
  }
  printTable(
    ["The fastest peer's time ÷ ours", ...TARGETS.map((target) => `At ${target}`)],
    ours.map((curve) => [curve.contender, ...TARGETS.map((target) => ratioAt(curve, target))]),
  );
}

export function reportCurves({ name, rows, dim }, curves) {
  console.log(`\n### ${name}: ${rows} × ${dim}`);
  printPoints(curves);
  printSummary(curves, rows);
  printRatios(curves);
}
