import { existsSync, realpathSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { homePath } from '../host/home.js';
import { isHomeLocked, lockHome } from '../host/home-lock.js';
import { serviceFile } from '../host/service-record.js';
import { endAbandonedTemporal } from '../host/temporal-process.js';
import { durationMs } from '../interpreter/duration.js';
import { Refusal } from '../service/refusal.js';
import { ConnectionLost, callTool, remoteUrl, Unreachable } from './service-client.js';
import { readStatus } from './status.js';
import { note } from './terminal.js';

/** A service that was killed leaves its record, and perhaps its Temporal server. */
async function clearRemains(home: string): Promise<void> {
  if (!existsSync(serviceFile.path(home)) || !lockHome(home)) return;
  await endAbandonedTemporal(realpathSync(home));
  rmSync(serviceFile.path(home), { force: true });
}

async function requestStop(drainMs: number): Promise<void> {
  try {
    await callTool('service_stop', { drainMs }, { autoStart: false });
  } catch (error) {
    // It was already on its way out.
    if (!(error instanceof Unreachable || error instanceof ConnectionLost)) throw error;
  }
}

export async function stop({ drain }: { drain: string }): Promise<void> {
  const drainMs = durationMs(drain);
  if (drainMs === undefined) {
    throw new Refusal('invalid_arguments', `--drain takes a duration such as 30s or 5m, not "${drain}".`);
  }
  const home = remoteUrl() ? undefined : homePath();
  const service = await readStatus();
  if (service) {
    // An install has nothing to drain, and the service takes no requests until it is over.
    if (home && service.state === 'installing') process.kill(service.pid, 'SIGTERM');
    else await requestStop(drainMs);
    let announced = '';
    for (; ; await sleep(50)) {
      const current = await readStatus();
      if (current ? current.pid !== service.pid : !(home && isHomeLocked(home))) break;
      const waitingFor = current?.waitingFor.join(', ') ?? '';
      if (waitingFor && waitingFor !== announced) note(`Waiting up to ${drain} for ${waitingFor}`);
      announced = waitingFor;
    }
  }
  if (home) await clearRemains(home);
  console.log(service ? 'Holdfast has stopped.' : 'Holdfast is not running.');
}
