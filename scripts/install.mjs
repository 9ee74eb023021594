// Installs the dependencies when they are missing or stale, so that one command works in a bare clone.

import { spawnSync } from 'node:child_process';
import { existsSync, lstatSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

process.chdir(join(import.meta.dirname, '..'));

const packagesIn = (lockFile) => JSON.parse(readFileSync(lockFile, 'utf8')).packages;

function matchesLockFile() {
  if (!existsSync('node_modules/.package-lock.json')) return false;
  const installed = packagesIn('node_modules/.package-lock.json');
  return Object.entries(packagesIn('package-lock.json')).every(
    ([path, wanted]) => path === '' || wanted.optional || installed[path]?.version === wanted.version,
  );
}

// A linked node_modules belongs to another checkout, and `npm ci` would empty it.
if (!lstatSync('node_modules', { throwIfNoEntry: false })?.isSymbolicLink() && !matchesLockFile()) {
  const args = ['ci', '--include=dev', '--no-audit', '--no-fund'];
  console.error(`npm ${args.join(' ')}`);
  process.exit(spawnSync('npm', args, { stdio: ['ignore', process.stderr, process.stderr] }).status ?? 1);
}
