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

/** Repeats a read until the service answers it. It restarts a service that crashed, but never undoes `holdfast stop`. */
export async function reconnecting<T>(read: (options: CallOptions) => Promise<T>): Promise<T> {
  for (let isFirst = true; ; isFirst = false) {
    try {
      return await read({ autoStart: hasCrashed() });
    } catch (error) {
      if (!isAway(error)) throw error;
      if (isFirst) note('The service is away. The run is safe: waiting for the service to come back.');
      await sleep(500);
    }
  }
}
