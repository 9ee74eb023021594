// Installs the dependencies when they are missing or stale, so that one command works in a bare clone.
import { spawnSync } from 'node:child_process';
import { existsSync, lstatSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const packagesIn = (lockFile) => JSON.parse(readFileSync(lockFile, 'utf8')).packages;

function matchesLockFile() {
  if (!existsSync('node_modules/.package-lock.json')) return false;
  const installed = packagesIn('node_modules/.package-lock.json');
  return Object.entries(packagesIn('package-lock.json')).every(
    ([path, wanted]) => path === '' || wanted.optional || installed[path]?.version === wanted.version,
  );
}

/** False after an install that skipped scripts, or after a change of Node version. */
function sqliteLoads() {
  return spawnSync(process.execPath, ['-e', "require('better-sqlite3')(':memory:')"]).status === 0;
}

function npm(...args) {
  console.error(`npm ${args.join(' ')}`);
  const { status } = spawnSync('npm', args, { stdio: ['ignore', process.stderr, process.stderr] });
  if (status !== 0) process.exit(status ?? 1);
}

// A linked node_modules belongs to another checkout, and `npm ci` would empty it.
if (!lstatSync('node_modules', { throwIfNoEntry: false })?.isSymbolicLink()) {
  if (!matchesLockFile()) npm('ci', '--include=dev', '--no-audit', '--no-fund');
  if (!sqliteLoads()) npm('rebuild', 'better-sqlite3', '--ignore-scripts=false');
}
