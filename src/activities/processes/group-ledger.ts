import { type ChildProcess, type StdioOptions, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { killGroup, signalGroup } from './process-group.js';
import { type Identity, processTable } from './process-table.js';
import type { Launch } from './protocol.js';

interface Entry {
  owner: Identity;
  leader: Identity;
  /** In the environment of the group's processes, which identifies them once their leader has gone. */
  mark: string;
}

const SUFFIX = '.group';
const self = processTable.identify(process.pid);

/** Starts a process in a group of its own, on record in `stateDir` until `forget` is called. */
export function spawnRecorded(
  stateDir: string,
  { file, args, cwd, env }: Launch,
  stdio: StdioOptions,
): { child: ChildProcess; forget(): void } {
  const mark = randomUUID();
  const path = join(stateDir, mark + SUFFIX);
  const child = spawn(file, args, { cwd, env: { ...env, HOLDFAST_GROUP: mark }, stdio, detached: true });
  if (child.pid !== undefined) {
    try {
      writeEntry(stateDir, path, { owner: self, leader: processTable.identify(child.pid), mark });
    } catch {
      // The process has started. A full disk costs the record, which matters only after a double crash.
    }
  }
  return { child, forget: () => rmSync(path, { force: true }) };
}

function writeEntry(stateDir: string, path: string, entry: Entry): void {
  mkdirSync(stateDir, { recursive: true, mode: 0o700 });
  writeFileSync(path, JSON.stringify(entry));
}

function readEntry(path: string): Entry | undefined {
  try {
    return JSON.parse(readFileSync(path, 'utf8'));
  } catch {
    return undefined;
  }
}

function isStillOurs({ leader, mark }: Entry): boolean {
  if (!signalGroup(leader.pid, 0)) return false;
  return (
    processTable.isRunning(leader) ||
    processTable.membersOf(leader.pid).some((pid) => processTable.environmentOf(pid).includes(mark))
  );
}

/** Kills the recorded groups whose owner has died. Those of a live worker that shares `stateDir` are left alone. */
export async function reapSurvivors(stateDir: string): Promise<void> {
  mkdirSync(stateDir, { recursive: true, mode: 0o700 });
  const reap = async (name: string) => {
    const entry = readEntry(join(stateDir, name));
    if (!entry || processTable.isRunning(entry.owner)) return;
    if (isStillOurs(entry)) await killGroup(entry.leader.pid);
    rmSync(join(stateDir, name), { force: true });
  };
  await Promise.all(
    readdirSync(stateDir)
      .filter((name) => name.endsWith(SUFFIX))
      .map(reap),
  );
}
