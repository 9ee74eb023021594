import { setTimeout as sleep } from 'node:timers/promises';
import { homePath } from '../host/home.js';
import { liveRecord, serviceFile } from '../host/service-record.js';
import { Refusal } from '../service/refusal.js';
import { type CallOptions, ConnectionLost, remoteUrl, Unreachable } from './service-client.js';
import { note } from './terminal.js';

/** A service that was stopped on purpose takes its record with it. */
function hasCrashed(): boolean {
  if (remoteUrl()) return false;
  const home = homePath();
  const state = serviceFile.read(home)?.state;
  return state === 'running' && !liveRecord(home) && serviceFile.read(home)?.state === 'running';
}

function isAway(error: unknown): boolean {
  if (error instanceof Refusal) return error.code === 'unavailable' || error.code === 'http_error';
  return error instanceof Unreachable || error instanceof ConnectionLost;
}

/** A lost connection's own message warns of a change half made, which a read cannot be. */
const causeOf = (error: unknown) => (error instanceof ConnectionLost ? '' : (error as Error).message);

/** Repeats a read until the service answers it. It restarts a service that crashed, but never undoes `holdfast stop`. */
export async function reconnecting<T>(read: (options: CallOptions) => Promise<T>): Promise<T> {
  for (let isFirst = true; ; isFirst = false) {
    try {
      return await read({ autoStart: hasCrashed() });
    } catch (error) {
      if (!isAway(error)) throw error;
      if (isFirst) note(`Waiting for the service to come back; the run is kept. ${causeOf(error)}`.trim());
      await sleep(500);
    }
  }
}
