import type { auditLog } from '../service/audit-log.js';
import { admin } from './service-calls.js';
import { printTable } from './table.js';
import { print, printJson } from './terminal.js';

export async function audit({ limit, json }: { limit: number; json?: boolean }): Promise<void> {
  const { entries } = await admin<{ entries: Awaited<ReturnType<typeof auditLog>> }>('audit', { limit });
  if (json) return printJson({ entries });
  if (entries.length === 0) return print('No changes.');
  printTable(
    ['TIME', 'ACTOR', 'ACTION', 'TARGET', 'REASON'],
    entries.map(({ at, actor, action, target, reason }) => [new Date(at).toISOString(), actor, action, target, reason]),
  );
}
