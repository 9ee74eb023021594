import { setTimeout as sleep } from 'node:timers/promises';
import { processTable } from './process-table.js';

const TERMINATE_GRACE_MS = 400;
/** A killed process runs no more of its own code, so one stuck in the kernel is not waited for longer. */
const KILL_WAIT_MS = 5000;

/** Gives false when the group has no process to take the signal. */
export function signalGroup(group: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-group, signal);
  } catch {
    return false;
  }
}

/** Whether the group ended within that time. */
export async function groupEnds(group: number, withinMs: number): Promise<boolean> {
  const deadline = performance.now() + withinMs;
  for (let pauseMs = 2; signalGroup(group, 0); pauseMs = Math.min(pauseMs * 2, 50)) {
    if (performance.now() >= deadline) return false;
    await sleep(pauseMs);
    if (signalGroup(group, 0) && processTable.membersOf(group).length === 0) break;
  }
  return true;
}

export async function killGroup(group: number): Promise<void> {
  if (signalGroup(group, 'SIGKILL')) await groupEnds(group, KILL_WAIT_MS);
}

export async function terminateGroup(group: number): Promise<void> {
  if (signalGroup(group, 'SIGTERM')) await groupEnds(group, TERMINATE_GRACE_MS);
  await killGroup(group);
}
