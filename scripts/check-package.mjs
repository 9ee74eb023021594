// Installs the last commit into empty folders, from `npm pack` and from a git URL, and runs an example in each.
// It needs the npm registry.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const checkout = join(import.meta.dirname, '..');
const scratch = mkdtempSync(join(tmpdir(), 'holdfast-package-'));
const clone = join(scratch, 'clone');
/** The developer's own settings could point the check at a real service. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(TEMPORAL_|HOLDFAST_(?!TEMPORAL_BIN))/.test(name)),
);

function run(cwd, command, args, variables = {}) {
  console.error(`$ ${command} ${args.join(' ')}`);
  const stdio = ['ignore', 'pipe', 'inherit'];
  return execFileSync(command, args, { cwd, env: { ...env, ...variables }, stdio, encoding: 'utf8' });
}

const sources = {
  pack() {
    symlinkSync(join(checkout, 'node_modules'), join(clone, 'node_modules'));
    const [{ filename }] = JSON.parse(run(clone, 'npm', ['pack', '--json', '--pack-destination', scratch]));
    return join(scratch, filename);
  },
  git: () => `git+${pathToFileURL(clone)}`,
};

function check(name) {
  const folder = join(scratch, name);
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), '{}');
  run(folder, 'npm', ['install', '--no-audit', '--no-fund', sources[name]()]);
  const holdfast = join(folder, 'node_modules/.bin/holdfast');
  const home = { HOLDFAST_HOME: join(folder, 'home'), HOLDFAST_PORT: '0' };
  try {
    const example = 'node_modules/holdfast/examples/demo/hello.yaml';
    assert.match(run(folder, holdfast, ['run', example, '-i', 'who=Ada'], home), /^Hello, Ada, from \w+\.\n$/);
  } finally {
    spawnSync(holdfast, ['stop'], { env: { ...env, ...home } });
  }
  console.log(`${name}: installed, and the example ran.`);
}

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sources);
try {
  for (const name of chosen) assert(Object.hasOwn(sources, name), `Name "pack" or "git", not "${name}".`);
  run(scratch, 'git', ['clone', '--quiet', checkout, clone]);
  chosen.forEach(check);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
