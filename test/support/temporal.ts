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
  const ports = { temporal: port ?? (await freePort()), temporalWeb: await freePort() };
  const server = spawnTemporal(await temporalBinary(() => {}), folder, ports, pino({ enabled: false }));
  await server.listening;
  return {
    address: `127.0.0.1:${ports.temporal}`,
    async stop() {
      server.child.kill('SIGKILL');
      await server.exited;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
