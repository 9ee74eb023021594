import { once } from 'node:events';
import { createServer } from 'node:http';
import { inTurns, report, timed, timesInTurns } from '../measure.mjs';
import { startPlain } from '../plain/interpreter.mjs';
import { Rig, times } from '../rig.mjs';

/** The next step calls this, on both sides, so that its start is seen from outside. */
async function startProbe() {
  const server = createServer((_request, response) => response.end()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}/`,
    called: () => once(server, 'request'),
    stop: () => server.close().closeAllConnections(),
  };
}

export default async function floors(use) {
  const rig = await use(new Rig().start());
  const plain = await use(startPlain(rig.record.temporal.address));
  const probe = await use(startProbe());

  const effectFree = await rig.saved({
    name: 'effect-free',
    steps: times(8, (index) => ({ set: `\${{ ${index} + 1 }}` })),
  });
  const runs = await timesInTurns({ rounds: 100, warmUp: 100 }, effectFree, () => plain.run('empty'));
  report.within('8 effect-free steps', runs, 'empty workflow', 3);

  const park = await rig.saved({ name: 'parked', steps: [{ wait: {} }, { http: { url: probe.url } }] }, 'waiting');
  const parkPlain = async () => {
    const handle = await plain.start('signalled', probe.url);
    await handle.query('status');
    return handle;
  };
  const callback = async () => {
    const { runUlid } = await park();
    const [{ callbackUrl }] = (await rig.pm('get_run', { runUlid, includeWaits: true })).waits;
    // The run is parked in the store a moment before its workflow task ends.
    await parked.query('status');
    const tookMs = await timed(() => Promise.all([probe.called(), fetch(callbackUrl, { method: 'POST' })]));
    await rig.pm('get_run', { runUlid, waitSeconds: 10 });
    return tookMs;
  };
  const signal = async () => {
    const handle = await parkPlain();
    const tookMs = await timed(() => Promise.all([probe.called(), handle.signal('go')]));
    await handle.result();
    return tookMs;
  };
  const parked = await parkPlain();
  report.within('Callback to next step', await inTurns({ rounds: 60 }, callback, signal), 'signal to next activity', 2);

  const { runUlid } = await park();
  const reads = await timesInTurns(
    { rounds: 200 },
    () => rig.pm('get_run', { runUlid }),
    () => parked.query('status'),
  );
  report.within('`get_run`', reads, 'Temporal query', 2);
}
