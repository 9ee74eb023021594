import { messageOf } from '../interpreter/failure.js';
import type { Check } from '../service/checkup.js';
import { admin } from './service-calls.js';
import { readStatus, versionProblems } from './status.js';
import { tinted } from './table.js';
import { indented, oneLine, printJson } from './terminal.js';

/** A service that does not start or answer is a finding like any other. */
async function findings(): Promise<Check[]> {
  try {
    const { checks } = await admin<{ checks: Check[] }>('doctor', {}, { quiet: true });
    const { version = '', url } = (await readStatus()) ?? {};
    const [problem] = await versionProblems(version);
    return [{ name: 'Service', ok: !problem, detail: problem ?? `Holdfast ${version} at ${url}` }, ...checks];
  } catch (error) {
    return [{ name: 'Service', ok: false, detail: messageOf(error) }];
  }
}

export async function doctor({ json }: { json?: boolean }): Promise<void> {
  const checks = await findings();
  const ok = checks.every((check) => check.ok);
  if (!ok) process.exitCode = 1;
  if (json) return printJson({ ok, checks });
  const width = Math.max(...checks.map(({ name }) => oneLine(name).length)) + 2;
  for (const check of checks) {
    const mark = tinted(check.ok ? 'ok' : 'failed', check.ok ? '✓' : '✗', process.stdout);
    console.log(`${mark} ${oneLine(check.name).padEnd(width)}${indented(check.detail, width + 2).trimStart()}`);
  }
}
