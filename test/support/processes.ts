import { type ChildProcessWithoutNullStreams, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { temporalBinary } from '../../src/host/temporal-binary.js';

export type Env = Record<string, string | undefined>;

export interface RunOptions {
  env?: Env;
  cwd?: string;
  input?: string;
}

export interface Running {
  child: ChildProcessWithoutNullStreams;
  /** Grows while the process runs. */
  output: { stdout: string; stderr: string };
  done: Promise<{ code: number | null; stdout: string; stderr: string }>;
}

export const cliPath = join(import.meta.dirname, '../../dist/cli/main.js');

/** Without the developer's own settings, which could point a test at a real service. */
export const cleanEnv: Env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(TEMPORAL_|FORCE_COLOR|HOLDFAST_(?!TEMPORAL_BIN))/.test(name)),
);

export function start(command: string, args: string[], { env, cwd, input }: RunOptions = {}): Running {
  const child = spawn(command, args, { cwd, env: { ...cleanEnv, ...env } });
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      output[stream] += text;
    });
  }
  child.stdin.on('error', () => {}).end(input);
  return { child, output, done: once(child, 'close').then(([code]) => ({ code, ...output })) };
}

/** Starts the built `holdfast` command. */
export const holdfast = (args: string[], options?: RunOptions) => start(process.execPath, [cliPath, ...args], options);

export const temporalCli = async (args: string[]) => start(await temporalBinary(() => {}), args).done;

/** A process that has exited and waits to be reaped counts as dead. */
export function isAlive(pid: number): boolean {
  const state = spawnSync('ps', ['-o', 'stat=', '-p', `${pid}`], { encoding: 'utf8' }).stdout.trim();
  return state !== '' && !state.startsWith('Z');
}

/** The processes that `parent` started, or those of them whose command line matches. */
export function childPids(parent: number, pattern = '.'): number[] {
  const found = spawnSync('pgrep', ['-P', `${parent}`, '-f', pattern], { encoding: 'utf8' }).stdout;
  return found.split('\n').filter(Boolean).map(Number);
}
