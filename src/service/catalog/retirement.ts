import { sql } from 'kysely';
import { findDefinitions, putDefinition } from '../../store/definitions.js';
import { audit } from '../../store/events.js';
import { decode } from '../../store/json-text.js';
import { liveStatuses } from '../../store/run-search.js';
import type { Db } from '../../store/store.js';
import type { DefinitionRow } from '../../store/tables.js';
import { requireAccess } from '../access.js';
import { actorOf } from '../actors.js';
import { Refusal } from '../refusal.js';
import { once, type Request } from '../requests.js';
import type { Service } from '../service.js';
import { definitionView } from './browsing.js';
import { selectDefinition } from './lookup.js';

export type Version = { workflowKey: string; version: string; expectedContentHash: string };

async function currentRow(db: Db, { workflowKey, version, expectedContentHash }: Version): Promise<DefinitionRow> {
  const { row } = await selectDefinition(db, { workflowKey, version });
  if (row.contentHash === expectedContentHash) return row;
  throw new Refusal(
    'stale_hash',
    `${workflowKey}@${version} now has the hash ${row.contentHash}. Review it, then use that hash.`,
  );
}

/** The active definitions and unfinished runs that depend on a version. */
async function blockersOf(db: Db, { workflowKey, version }: DefinitionRow) {
  const name = `${workflowKey}@${version}`;
  const active = await findDefinitions(db, { lifecycleStatus: 'active' });
  const isLastVersion = !active.some((row) => row.workflowKey === workflowKey && row.version !== version);
  const callers = active.filter((row) =>
    decode(row.calls).some((call) => call === name || (isLastVersion && call === workflowKey)),
  );
  const runs = await db
    .selectFrom('runs')
    .innerJoin('runValues', 'runValues.runId', 'runs.id')
    .select(['id as runUlid', 'workflowKey', 'status'])
    .where('status', 'in', liveStatuses)
    .where((where) => {
      const isOfVersion = where.and([
        where('workflowKey', '=', workflowKey),
        where('version', '=', version),
        where('origin', '!=', 'test'),
      ]);
      const pinsIt = sql<boolean>`replace(pins, ${`${JSON.stringify(name)}:`}, '') <> pins`;
      return where.or([isOfVersion, where.and([where('parentId', 'is', null), pinsIt])]);
    })
    .limit(50)
    .execute();
  return [
    ...callers.map((row) => ({ kind: 'definition', workflowKey: row.workflowKey, version: row.version })),
    ...runs.map((run) => ({ kind: 'run', ...run })),
  ];
}

export async function previewRetirement({ store }: Service, target: Version) {
  const row = await currentRow(store.db, target);
  const blockers = await blockersOf(store.db, row);
  return { preview: true, canRetire: blockers.length === 0, lifecycleStatus: row.lifecycleStatus, blockers };
}

export async function setLifecycle(
  service: Service,
  request: Request,
  target: Version & { reason: string; actorHandle?: string },
  lifecycleStatus: DefinitionRow['lifecycleStatus'],
) {
  const verb = lifecycleStatus === 'retired' ? 'retire' : 'restore';
  requireAccess(request.caller, 'operator', `To ${verb} a definition`);
  const { workflowKey, version } = target;
  await once(service, request, async (tx) => {
    await tx.lock('catalog');
    const row = await currentRow(tx.db, target);
    if (row.lifecycleStatus === lifecycleStatus) return false;
    const blockers = lifecycleStatus === 'retired' ? await blockersOf(tx.db, row) : [];
    if (blockers.length > 0) {
      const names = blockers
        .slice(0, 5)
        .map((blocker) =>
          'runUlid' in blocker ? `run ${blocker.runUlid}` : `${blocker.workflowKey}@${blocker.version}`,
        );
      throw new Refusal(
        'run_active',
        `${workflowKey}@${version} is still needed by ${names.join(', ')}. End or retire those first.`,
        { blockers },
      );
    }
    await putDefinition(tx, { ...row, lifecycleStatus, updatedAt: tx.now });
    await audit(
      tx,
      await actorOf(tx.db, request.caller, target.actorHandle),
      verb,
      `${workflowKey}@${version}`,
      target.reason,
    );
    return true;
  });
  const { row, revision } = await selectDefinition(service.store.db, { workflowKey, version });
  return { definition: definitionView(row, revision) };
}
