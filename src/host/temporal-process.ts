import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { variable } from './environment.js';

export const dynamicConfig = {
  // At their defaults these rate limits add 50 ms to every task.
  'history.transferProcessorMaxPollRPS': 10_000,
  'history.visibilityProcessorMaxPollRPS': 10_000,
  'history.timerProcessorMaxPollRPS': 10_000,
  // Otherwise the shortest timer takes a second.
  'history.timerProcessorMaxTimeShift': '5ms',
  // A deleted run goes only once these queues have acknowledged its tasks.
  'history.transferProcessorUpdateAckInterval': '1s',
  'history.visibilityProcessorUpdateAckInterval': '1s',
  'system.enableActivityEagerExecution': true,
  'matching.numTaskqueueReadPartitions': 1,
  'matching.numTaskqueueWritePartitions': 1,
  // Otherwise a run can continue as new only once a second.
  'history.workflowIdReuseMinimalInterval': '0s',
  // A task that keeps timing out is given ever longer, by default up to 10 minutes in which its run may stand still.
  // This still lets a slow worker replay a long history in each of its slots at once.
  'history.workflowTaskRetryMaxInterval': '2m',
  'frontend.enableServerVersionCheck': false,
};

export interface TemporalPorts {
  temporal: number;
  temporalWeb: number;
}

export interface TemporalProcess {
  child: ChildProcess;
  /** Rejects, with what the server printed, if it exits first. */
  listening: Promise<void>;
  /** Gives the end of what it printed. */
  exited: Promise<string>;
}

const databasePath = (home: string) => join(home, 'temporal.db');

/**
 * The server makes its tables only when the database file is missing, so one that is killed while making them can
 * never start again. A marker stands beside the file until the server has first listened; until then it holds no run.
 */
function guardFirstStart(home: string): () => void {
  const database = databasePath(home);
  const marker = `${database}-unfinished`;
  if (existsSync(marker) || !existsSync(database)) {
    writeFileSync(marker, '');
    for (const suffix of ['', '-wal', '-shm', '-journal']) rmSync(database + suffix, { force: true });
  }
  return () => rmSync(marker, { force: true });
}

/** These words on a command line identify the server of one home, whatever its pid. */
const identity = (home: string) => ['server', 'start-dev', '--db-filename', databasePath(home), '--ip'];

function serverArguments(home: string, ports: TemporalPorts): string[] {
  return [
    ...[...identity(home), '127.0.0.1', '--port', `${ports.temporal}`, '--ui-port', `${ports.temporalWeb}`],
    ...['journal_mode=WAL', 'synchronous=FULL'].flatMap((pragma) => ['--sqlite-pragma', pragma]),
    ...Object.entries(dynamicConfig).flatMap(([key, value]) => [
      '--dynamic-config-value',
      `${key}=${JSON.stringify(value)}`,
    ]),
    ...(variable('HOLDFAST_TEMPORAL_ARGS')?.split(/\s+/) ?? []),
  ];
}

export function spawnTemporal(binary: string, home: string, ports: TemporalPorts, log: Logger): TemporalProcess {
  const markStarted = guardFirstStart(home);
  // In a group of its own, so that Ctrl-C reaches only the service, which needs Temporal while it drains.
  const child = spawn(binary, serverArguments(home, ports), { detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
  let output = '';
  const keep = (line: string) => {
    output = `${output}\n${line}`.slice(-1500);
    log.debug({ source: 'temporal-server' }, line);
  };
  createInterface({ input: child.stderr }).on('line', keep);
  const stdout = createInterface({ input: child.stdout }).on('line', keep);
  const exited = once(child, 'close')
    .catch((error: Error) => keep(error.message))
    .then(() => output);
  const listening = new Promise<void>((resolve, reject) => {
    // The banner proves that this server has the port. A connection could reach another one that took it first.
    stdout.on('line', (line) => line.endsWith(`:${ports.temporal}`) && resolve());
    void exited.then(() => reject(new Error(`The Temporal server (${binary}) exited while starting.${output}`)));
  });
  return { child, listening: listening.then(markStarted), exited };
}

function commandLines(): [pid: number, commandLine: string][] {
  if (process.platform !== 'linux') {
    const table = execFileSync('ps', ['-xww', '-o', 'pid=,args='], { encoding: 'utf8', maxBuffer: 2 ** 26 });
    return table.split('\n').map((row) => [Number.parseInt(row, 10), row]);
  }
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => {
      try {
        return [Number(pid), readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ')];
      } catch {
        return [Number(pid), ''];
      }
    });
}

/**
 * Ends the server that a killed service left behind: two on one database would both start, and stall each other.
 * Call it only while holding the home's lock.
 */
export async function endAbandonedTemporal(home: string): Promise<void> {
  const words = ` ${identity(home).join(' ')} `;
  for (;;) {
    const abandoned = commandLines().filter(([, commandLine]) => commandLine.includes(words));
    if (abandoned.length === 0) return;
    for (const [pid] of abandoned) {
      try {
        process.kill(pid, 'SIGKILL');
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
      }
    }
    // A process loses its command line a moment before it lets go of its ports.
    await sleep(100);
  }
}
