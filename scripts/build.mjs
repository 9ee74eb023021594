// Compiles src/ to dist/ and bundles the workflow. Types are checked by `npm run typecheck`.
import { createHash } from 'node:crypto';
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, resolve } from 'node:path';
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

const outputOf = (file) => file.replace(/^src/, 'dist').replace(/\.tsx?$/, '.js');

/** File by file, which `verbatimModuleSyntax` makes safe, and which is many times faster than loading every type. */
async function compile() {
  const { default: ts } = await import('typescript');
  const config = JSON.parse(readFileSync('tsconfig.json', 'utf8'));
  const compilerOptions = {
    ...config.compilerOptions,
    module: 'ESNext',
    incremental: false,
    tsBuildInfoFile: undefined,
  };
  const changedAt = (file) => statSync(file, { throwIfNoEntry: false })?.ctimeMs ?? 0;
  for (const fileName of filesIn('src').filter((file) => /\.tsx?$/.test(file))) {
    const output = outputOf(fileName);
    if (changedAt(output) > Math.max(changedAt(fileName), changedAt('tsconfig.json'))) continue;
    const options = { fileName, compilerOptions, reportDiagnostics: true };
    const { outputText, diagnostics } = ts.transpileModule(readFileSync(fileName, 'utf8'), options);
    if (diagnostics.length > 0) throw new Error(ts.formatDiagnostics(diagnostics, ts.createCompilerHost({})));
    mkdirSync(dirname(output), { recursive: true });
    writeFileSync(output, outputText);
  }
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
