import { report, timesInTurns } from '../measure.mjs';
import { commandChain, fanOut, Rig, times } from '../rig.mjs';

const passes = (count) => ({ name: `passes-${count}`, steps: [{ repeat: count, steps: [{ set: '${{ index }}' }] }] });
const payload = (bytes) => ({
  name: `payload-${bytes}`,
  steps: [
    { id: 'make', shell: `head -c ${bytes} /dev/zero | tr '\\0' x` },
    { shell: 'wc -c', stdin: '${{ steps.make }}' },
  ],
});
const running = (define) => (rig, size) => rig.saved(define(size));

function validating(rig, count) {
  const definitionYaml = `name: wide\nsteps:\n${times(count, (index) => `  - { id: s${index}, shell: "echo ${'x'.repeat(400)}" }\n`).join('')}`;
  return () => rig.pm('validate', { definitionYaml });
}

const sizes = [
  ['steps', 200, running(commandChain)],
  ['items', 1000, running(fanOut)],
  ['passes', 1000, running(passes)],
  ['bytes of payload', 500_000, running(payload)],
  ['steps to validate', 200, validating],
];

/** Each kind has a service of its own, so that its memory is not what an earlier one left. */
export default async function growth(use) {
  for (const [unit, usual, prepare] of sizes) {
    const rig = await use(new Rig().start());
    const [small, large] = [await prepare(rig, usual), await prepare(rig, usual * 10)];
    const peaks = [0, 0];
    const watched = (work, index) => async () => {
      const sampler = setInterval(() => peaks.splice(index, 1, Math.max(peaks[index], rig.memoryMiB())), 250);
      await work().finally(() => clearInterval(sampler));
    };
    for (const [index, work] of [small, large].entries()) {
      await watched(work, index)();
      peaks[index] = Math.max(peaks[index], rig.memoryMiB());
    }
    const name = `${(usual * 10).toLocaleString('en')} ${unit}`;
    const against = usual.toLocaleString('en');
    report.within(
      `${name}: time`,
      await timesInTurns({ rounds: unit === 'items' ? 1 : 3, warmUp: 0 }, large, small),
      against,
      12,
    );
    report.within(`${name}: memory`, peaks.toReversed(), against, 12, 'MiB');
    await rig.stop();
  }
}
