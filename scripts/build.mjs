// Compiles src/ to dist/ and bundles the workflow. Types are checked by `npm run typecheck`.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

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

function compile() {
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  const { status } = spawnSync(process.execPath, [tsc, '--noCheck'], { stdio: ['ignore', process.stderr, 'inherit'] });
  if (status !== 0) process.exit(status ?? 1);
  // Emptying dist/ instead would break a service that is running from it.
  const current = new Set(filesIn('src').map((file) => file.replace(/^src/, 'dist').replace(/\.tsx?$/, '.js')));
  for (const file of filesIn('dist')) {
    if (!current.has(file) && file !== bundleFile && !file.endsWith('-stamp')) rmSync(file);
  }
  chmodSync('dist/cli/main.js', 0o755);
}

async function bundle() {
  const { bundleWorkflowCode, DefaultLogger } = await import('@temporalio/worker');
  const { code } = await bundleWorkflowCode({
    workflowsPath: resolve('dist/workflows/index.js'),
    payloadConverterPath: resolve('dist/workflows/payload-converter.js'),
    // The expression environment is then built once for the worker, not once for each run.
    preloadModules: [resolve('dist/interpreter/cel.js')],
    logger: new DefaultLogger('WARN'),
  });
  writeFileSync(bundleFile, code);
}

await whenChanged('compile', ['src', 'tsconfig.json'], compile);
await whenChanged('bundle', ['dist/workflows', 'dist/interpreter'], bundle);
