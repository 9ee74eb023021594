import { readFileSync } from 'node:fs';
import type { Env } from '../support/processes.js';

const asModule = (code: string) => `data:text/javascript,${encodeURIComponent(code).replaceAll("'", '%27')}`;

/** The environment of a service that runs dist/ with one piece of text replaced, so that the product needs no switch. */
export function patchedBuild(file: string, text: string, replacement: string): Env {
  const url = new URL(`../../dist/${file}`, import.meta.url);
  const original = readFileSync(url, 'utf8');
  if (!original.includes(text)) throw new Error(`dist/${file} no longer holds: ${text}`);
  const [target, from, to] = [url.href, text, replacement].map((value) => JSON.stringify(value));
  const hook = `import { registerHooks } from 'node:module';
  registerHooks({ load(url, context, next) {
    const loaded = next(url, context);
    return url === ${target} ? { ...loaded, source: String(loaded.source).replace(${from}, ${to}) } : loaded;
  } });`;
  return { NODE_OPTIONS: `--import=${asModule(hook)}` };
}
