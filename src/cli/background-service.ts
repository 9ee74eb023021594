import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, fstatSync, openSync, readFileSync, renameSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createHome } from '../host/home.js';
import { isHomeLocked } from '../host/home-lock.js';
import { liveRecord, type ServiceRecord } from '../host/service-record.js';

/** Under the minute after which MCP hosts give up on a call, so that the reason reaches the user. */
const startPatienceMs = 50_000;
const logLimitBytes = 16 * 1024 * 1024;

interface Spawned {
  child: ChildProcess;
  /** Why it exited, once it has. */
  failure(): string | undefined;
}

/** Starts `holdfast serve` so that it outlives this process. */
function spawnService(): Spawned {
  const logPath = join(createHome(), 'service.log');
  if ((statSync(logPath, { throwIfNoEntry: false })?.size ?? 0) > logLimitBytes) renameSync(logPath, `${logPath}.1`);
  const log = openSync(logPath, 'a', 0o600);
  const logStart = fstatSync(log).size;
  const { HOLDFAST_RUN_ID: _run, HOLDFAST_TOKEN: _token, ...env } = process.env;
  const main = join(import.meta.dirname, 'main.js');
  const child = spawn(process.execPath, [main, 'serve'], { detached: true, stdio: ['ignore', log, log], env });
  closeSync(log);
  child.unref();
  return {
    child,
    failure() {
      if (child.exitCode === null && child.signalCode === null) return undefined;
      const output = readFileSync(logPath).subarray(logStart).toString().trim();
      const [, ...complaints] = output.split(/^holdfast: /m);
      return `${complaints.at(-1) ?? output.slice(-2000)}\nThe log is ${logPath}.`;
    },
  };
}

/** The home's service once it is ready, started in the background if there is none. */
export async function ensureService(home: string): Promise<ServiceRecord> {
  let deadline = Date.now() + startPatienceMs;
  let spawned: Spawned | undefined;
  let announced = '';
  for (; ; await sleep(20)) {
    const record = liveRecord(home);
    if (record?.state === 'running') {
      // When several commands start a service at once the lock picks one. The others must not linger for their turn.
      if (record.pid !== spawned?.child.pid) spawned?.child.kill();
      return record;
    }
    if (record?.state === 'stopping') throw new Error('The service is stopping. Try again when it has stopped.');
    if (record?.state === 'installing') deadline = Date.now() + startPatienceMs;

    const waitingFor = record?.waitingFor.join(', ') ?? '';
    if (waitingFor && waitingFor !== announced) console.error(`Waiting for ${waitingFor}`);
    announced = waitingFor;
    if (Date.now() > deadline) {
      const cause = waitingFor ? `It waits for ${waitingFor}` : `See ${join(home, 'service.log')}.`;
      throw new Error(`The service is still starting. ${cause}`);
    }

    if (record || isHomeLocked(home)) continue;
    spawned ??= spawnService();
    const failure = spawned.failure();
    if (failure) throw new Error(`The service could not start. ${failure}`);
  }
}
