import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { freePort } from '../../src/host/ports.js';
import { temporalBinary } from '../../src/host/temporal-binary.js';
import { spawnTemporal } from '../../src/host/temporal-process.js';

/** A Temporal server that belongs to no service, to give to services as TEMPORAL_ADDRESS. */
export async function startTemporal(port?: number) {
  const folder = mkdtempSync(join(tmpdir(), 'holdfast-temporal-'));
  const temporal = port ?? (await freePort());
  const ports = { temporal, temporalWeb: await freePort(undefined, temporal) };
  const binary = await temporalBinary(() => {});
  const launch = () => spawnTemporal(binary, folder, ports, pino({ enabled: false }));
  let server = launch();
  await server.listening;
  return {
    address: `127.0.0.1:${ports.temporal}`,
    pids: () => [server.child.pid as number],
    /** Waits for a server that was killed to be gone, and starts it again on the same data and ports. */
    async revive() {
      await server.exited;
      server = launch();
      await server.listening;
    },
    async stop() {
      server.child.kill('SIGKILL');
      await server.exited;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
