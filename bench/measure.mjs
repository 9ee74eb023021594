export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

function median(values) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

/** The median of each side's readings. The sides take turns, so that a slow spell of the machine hits both. */
export async function inTurns({ rounds, warmUp = Math.ceil(rounds / 3) }, ...sides) {
  const readings = sides.map(() => []);
  for (let round = -warmUp; round < rounds; round++) {
    for (const [index, read] of sides.entries()) {
      const reading = await read();
      if (round >= 0) readings[index].push(reading);
    }
  }
  return readings.map(median);
}

export function timesInTurns(options, ...works) {
  return inTurns(options, ...works.map((work) => () => timed(work)));
}

export async function atOnce(concurrency, count, work) {
  let next = 0;
  const lane = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: concurrency }, lane));
}

const figure = (value, unit) => `${value.toFixed(value < 100 ? 1 : 0)} ${unit}`;

function print(work, ours, theirs, against, result, target, isMet) {
  const verdict = target === undefined ? '' : `${isMet ? 'met' : 'MISSED'}: ${target}`;
  console.log(`| ${[work, ours, theirs && `${theirs} (${against})`, result, verdict].join(' | ')} |`);
}

export const report = {
  header: () => console.log('| Work | Holdfast | Against | Ratio | Target |\n|---|---|---|---|---|'),

  faster(work, [ours, theirs], against, target) {
    const ratio = theirs / ours;
    const goal = target && `${target}x`;
    print(
      work,
      figure(ours, 'ms'),
      figure(theirs, 'ms'),
      against,
      `${ratio.toFixed(2)}x as fast`,
      goal,
      ratio >= target,
    );
  },

  rate(work, [ours, theirs], against, target) {
    const ratio = ours / theirs;
    print(
      work,
      figure(ours, '/s'),
      figure(theirs, '/s'),
      against,
      `${ratio.toFixed(2)}x as many`,
      `${target}x`,
      ratio >= target,
    );
  },

  within(work, [ours, theirs], against, target, unit = 'ms') {
    const ratio = ours / theirs;
    const goal = target && `at most ${target}x`;
    print(work, figure(ours, unit), figure(theirs, unit), against, `${ratio.toFixed(2)}x`, goal, ratio <= target);
  },

  under(work, value, unit, limit) {
    print(work, figure(value, unit), '', '', '', limit && `under ${limit} ${unit}`, value < limit);
  },
};
