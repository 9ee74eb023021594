import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';
import { variable } from './environment.js';
import { expandPath } from './home.js';

const run = promisify(execFile);
const onPath = (command: string) => which.sync(command, { nothrow: true });

function cacheFolder(): string {
  const standard = process.platform === 'darwin' ? '~/Library/Caches' : '~/.cache';
  return join(expandPath(variable('XDG_CACHE_HOME') ?? standard), 'holdfast');
}

/** Leaves the program at `bin/temporal` under `prefix`. */
async function download(prefix: string): Promise<void> {
  const micromamba = onPath('micromamba');
  if (micromamba) {
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    await run(micromamba, ['create', '--yes', '--quiet', '--prefix', prefix, ...channel, 'temporalio-cli']);
  } else {
    await run(process.execPath, [join(import.meta.dirname, 'temporal-download.js'), prefix]);
  }
}

/** The folder appears whole or not at all, so an interrupted or a simultaneous install does no harm. */
async function install(folder: string): Promise<void> {
  mkdirSync(cacheFolder(), { recursive: true });
  const staging = mkdtempSync(`${folder}-partial-`);
  try {
    await download(join(staging, 'prefix'));
    renameSync(join(staging, 'prefix'), folder);
  } catch (error) {
    if (existsSync(join(folder, 'bin/temporal'))) return;
    throw new Error(
      'The Temporal CLI could not be installed. Put `temporal` on PATH (https://docs.temporal.io/cli), or set ' +
        `HOLDFAST_TEMPORAL_BIN, or set TEMPORAL_ADDRESS to use an existing server.\n${(error as Error).message.trim()}`,
    );
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}

/** The path of the Temporal CLI, which is installed once if the machine has none. */
export async function temporalBinary(onInstall: (folder: string) => void): Promise<string> {
  const chosen = variable('HOLDFAST_TEMPORAL_BIN');
  const found = onPath(chosen?.includes('/') ? expandPath(chosen) : (chosen ?? 'temporal'));
  if (found) return expandPath(found);
  if (chosen) throw new Error(`HOLDFAST_TEMPORAL_BIN is "${chosen}", which is not an executable file.`);
  const folder = join(cacheFolder(), 'temporal');
  const binary = join(folder, 'bin/temporal');
  if (!existsSync(binary)) {
    onInstall(folder);
    await install(folder);
  }
  return binary;
}
