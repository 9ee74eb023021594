import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { cliPath, start } from './processes.js';
import type { TestService } from './service.js';

export const inCheckout = (path: string) => join(import.meta.dirname, `../../${path}`);

/** The code blocks of a page, such as `docs/cli.md`. It must have some. */
export function blocksOf(page: string, language = '\\w+'): string[] {
  const fenced = new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, 'gms');
  const blocks = [...readFileSync(inCheckout(page), 'utf8').matchAll(fenced)].map(([, text]) => text);
  expect(blocks).not.toEqual([]);
  return blocks;
}

/** The examples whose first line names their file. */
export function filesOf(page: string): Record<string, string> {
  const named = blocksOf(page).map((text) => [/^(?:#|\/\/) (\S+)\n/.exec(text)?.[1], text]);
  return Object.fromEntries(named.filter(([name]) => name));
}

/** Runs a shell example in which `holdfast` is the service's CLI. Every line of it must succeed. */
export async function runScript(service: TestService, script: string, cwd = service.work) {
  const env = { ...service.env, NODE: process.execPath, CLI: cliPath };
  const result = await start('sh', ['-ec', `holdfast() { "$NODE" "$CLI" "$@"; }\n${script}`], { cwd, env }).done;
  expect(result.code, result.stderr).toBe(0);
  return result;
}
