// Compiles src/ to dist/ and bundles the workflow. Types are checked by `npm run typecheck`.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { chmodSync, cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(join(import.meta.dirname, '..'));

const bundleFile = 'dist/workflow-bundle.js';

function filesIn(path) {
  return statSync(path).isDirectory() ? readdirSync(path).flatMap((name) => filesIn(join(path, name))) : [path];
}

/** Runs `make` unless its inputs are as they were when it last succeeded. */
async function whenChanged(name, inputs, make) {
  const hash = createHash('sha256');
  for (const file of [...inputs, 'scripts/build.mjs', 'package-lock.json'].flatMap(filesIn)) {
    hash.update(`${file}\0`).update(readFileSync(file));
  }
  const digest = hash.digest('hex');
  const stamp = `dist/.${name}-stamp`;
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === digest) return;
  rmSync(stamp, { force: true });
  await make();
  writeFileSync(stamp, digest);
}

const outputOf = (file) => file.replace(/^src/, 'dist').replace(/\.tsx?$/, '.js');

function compile() {
  const tsc = fileURLToPath(new URL('bin/tsc', import.meta.resolve('typescript/package.json')));
  execFileSync(process.execPath, [tsc, '--noCheck'], { stdio: ['ignore', process.stderr, process.stderr] });
  // Emptying dist/ instead would break a service that is running from it.
  const current = new Set(filesIn('src').map(outputOf));
  for (const file of filesIn('dist')) {
    if (!current.has(file) && file !== bundleFile && !file.endsWith('-stamp')) rmSync(file);
  }
  cpSync('src/http/console/assets', 'dist/http/console/assets', { recursive: true });
  chmodSync('dist/cli/main.js', 0o755);
}

async function bundle() {
  const { bundleWorkflowCode, DefaultLogger } = await import('@temporalio/worker');
  const { code } = await bundleWorkflowCode({
    workflowsPath: resolve('dist/workflows/index.js'),
    payloadConverterPath: resolve('dist/workflows/payload-converter.js'),
    // Loaded once for the worker and not once for each run, so their modules must hold no state of a run.
    preloadModules: [resolve('dist/workflows/index.js')],
    logger: new DefaultLogger('WARN'),
  });
  writeFileSync(bundleFile, code);
}

await whenChanged('compile', ['src', 'tsconfig.json'], compile);
await whenChanged('bundle', ['dist/workflows', 'dist/interpreter'], bundle);
