import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { freePort } from '../../dist/host/ports.js';
import { temporalBinary } from '../../dist/host/temporal-binary.js';
import { report, timesInTurns } from '../measure.mjs';
import { startPlain } from '../plain/interpreter.mjs';
import { commandChain, Rig, times } from '../rig.mjs';

async function startUntunedServer(folder) {
  const address = `127.0.0.1:${await freePort()}`;
  const flags = [
    '--headless',
    '--ip',
    '127.0.0.1',
    '--port',
    address.split(':')[1],
    '--db-filename',
    join(folder, 'untuned.db'),
  ];
  const server = spawn(await temporalBinary(() => {}), ['server', 'start-dev', ...flags], {
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  for await (const line of createInterface({ input: server.stdout })) if (line.includes(address.split(':')[1])) break;
  server.stdout.resume();
  return { address, stop: () => server.kill() && once(server, 'exit') };
}

export default async function untuned(use) {
  const rig = await use(new Rig().start());
  const server = await use(startUntunedServer(rig.home));
  const plains = [await use(startPlain(server.address)), await use(startPlain(rig.record.temporal.address))];
  const steps = times(8, () => ({ command: 'echo hi' }));
  const [onUntuned, onTuned] = plains.map((plain) => () => plain.run('interpret', steps));
  // Taking turns would let the untuned server's rate limits refill between runs, which no stream of runs allows.
  const sides = [await rig.saved(commandChain(8)), onTuned];
  const [young] = await timesInTurns({ rounds: 30, warmUp: 0 }, ...sides);
  const [ours, tuned] = await timesInTurns({ rounds: 30, warmUp: 100 }, ...sides);
  const [theirs] = await timesInTurns({ rounds: 7 }, onUntuned);
  report.faster('8 commands: latency', [ours, theirs], 'plain interpreter, untuned server', 10);
  report.faster(
    'The same over the first 30 runs of a new service',
    [young, theirs],
    'plain interpreter, untuned server',
  );
  report.faster('Of which server settings: the plain interpreter, tuned', [tuned, theirs], 'untuned');
}
