import { atOnce, inTurns, report, timed, timesInTurns } from '../measure.mjs';
import { startPlain } from '../plain/interpreter.mjs';
import { commandChain, fanOut, Rig, times } from '../rig.mjs';

const echo = { command: 'echo hi' };
const against = 'plain interpreter';

export default async function commands(use) {
  const rig = await use(new Rig().start());
  const plain = await use(startPlain(rig.record.temporal.address));
  const plainChain = (count) => () =>
    plain.run(
      'interpret',
      times(count, () => echo),
    );

  const eight = [await rig.saved(commandChain(8)), plainChain(8)];
  const rate = (run) => async () => 128_000 / (await timed(() => atOnce(32, 128, () => run())));
  report.rate(
    '8 commands: runs a second, 32 at once',
    await inTurns({ rounds: 7, warmUp: 2 }, ...eight.map(rate)),
    against,
    2,
  );
  report.faster('8 commands: latency', await timesInTurns({ rounds: 60 }, ...eight), against, 2);

  const forty = await rig.saved({ name: 'forty', steps: times(40, () => ({ shell: 'echo hi' })) });
  report.faster('40 commands in a row', await timesInTurns({ rounds: 12 }, forty, plainChain(40)), against, 2.5);

  const thousand = await rig.saved(fanOut(1000));
  const plainThousand = () => plain.run('interpret', [{ each: echo, times: 1000, concurrency: 16 }]);
  report.faster('1,000 items, 16 at once', await timesInTurns({ rounds: 3 }, thousand, plainThousand), against, 2.5);
}
