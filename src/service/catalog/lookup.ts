import type { Compiled } from '../../definitions/compile.js';
import { type Diagnostic, didYouMean } from '../../definitions/diagnostics.js';
import { allSteps, type ChildTarget, childTargetName, type Plan } from '../../interpreter/plan.js';
import { type DefinitionFilter, findDefinitions } from '../../store/definitions.js';
import { findSavedRevision, getRevision, type Revision, revisionOf } from '../../store/revisions.js';
import type { Db, Tx } from '../../store/store.js';
import type { DefinitionRow } from '../../store/tables.js';
import { Refusal } from '../refusal.js';
import type { Service } from '../service.js';
import { fileNamed, readWorkflowFolders, type WorkflowFile } from './workflow-files.js';

export type Selector = Pick<
  DefinitionFilter,
  'workflowKey' | 'version' | 'contentHash' | 'capabilityKey' | 'lifecycleStatus'
>;
export type SavedDefinition = { row: DefinitionRow; revision: Revision };

/** Without a version, the newest active one. A hash also finds a revision that has been overwritten. */
export async function selectDefinition(db: Db, selector: Selector): Promise<SavedDefinition> {
  const { contentHash, ...filter } = selector;
  if (!contentHash && !filter.workflowKey && !filter.capabilityKey) {
    throw new Refusal(
      'invalid_request',
      'Name the definition: give workflowKey (and version), contentHash or capabilityKey.',
    );
  }
  const byHash = contentHash ? await findSavedRevision(db, contentHash) : undefined;
  if (contentHash && !byHash)
    throw new Refusal('not_found', `No saved definition has the hash ${contentHash}. See action "list".`);
  const rows = await findDefinitions(
    db,
    filter.workflowKey || !byHash ? filter : { ...filter, workflowKey: byHash.plan.key },
  );
  const row = byHash
    ? rows.find(({ workflowKey, version }) => workflowKey === byHash.plan.key && version === byHash.plan.version)
    : (rows.find(({ lifecycleStatus }) => lifecycleStatus === 'active') ?? rows[0]);
  if (row)
    return {
      row,
      revision: byHash && row.contentHash !== contentHash ? byHash : await getRevision(db, row.revisionId),
    };
  if (byHash && !filter.lifecycleStatus) {
    throw new Refusal(
      'invalid_request',
      `The hash is that of ${childTargetName(byHash.plan)}, which the other arguments do not name.`,
    );
  }
  throw await notFound(db, filter);
}

async function notFound(db: Db, filter: Selector): Promise<Refusal> {
  const all = await findDefinitions(db, {});
  const versions = all
    .filter((row) => row.workflowKey === filter.workflowKey)
    .map((row) => `${row.version} (${row.lifecycleStatus})`);
  const hint =
    versions.length > 0
      ? `Its versions: ${versions.slice(0, 20).join(', ')}.`
      : all.length > 0 && filter.workflowKey
        ? didYouMean(filter.workflowKey, new Set(all.map((row) => row.workflowKey)))
        : 'Save it with save_definition first. A file of the workflow folders is run by gc_workflow.';
  return new Refusal('not_found', `No saved definition matches ${JSON.stringify(filter)}. ${hint}`);
}

export function requireActive({ workflowKey, version, lifecycleStatus }: DefinitionRow): void {
  if (lifecycleStatus === 'active') return;
  const name = `${workflowKey}@${version}`;
  throw new Refusal(
    'retired',
    `${name} is retired. Use another version, or ask an operator to run \`holdfast restore ${name} --reason TEXT\`.`,
  );
}

export function activeRevision({ row, revision }: SavedDefinition): Revision {
  requireActive(row);
  return { ...revision, fromCatalog: true };
}

/** A preflight can take seconds. After this, a retirement waits for the transaction and so finds its run. */
export async function requireStillActive(tx: Tx, revisions: Revision[]): Promise<void> {
  const plans = revisions.filter(({ fromCatalog }) => fromCatalog).map(({ plan }) => plan);
  if (plans.length > 0) await tx.lock('catalog', 'shared');
  for (const { key: workflowKey, version } of plans) {
    (await findDefinitions(tx.db, { workflowKey, version })).forEach(requireActive);
  }
}

export function invalidDefinition(diagnostics: Diagnostic[], file?: string): Refusal {
  const errors = diagnostics.filter(({ severity }) => severity === 'error');
  const [{ line, column, path, code, message } = { line: 1, column: 1, path: '', code: '', message: '' }] = errors;
  if (code === 'unreadable') return new Refusal('invalid_definition', message, { diagnostics });
  // A definition that came as an object has no lines.
  const place = path && line === 1 && column === 1 ? `At ${path}` : `Line ${line}, column ${column}`;
  const more = errors.length > 1 ? ` (${errors.length - 1} more in diagnostics.)` : '';
  return new Refusal('invalid_definition', `${file ?? 'The definition'} is not valid. ${place}: ${message}${more}`, {
    diagnostics,
  });
}

const revisions = new WeakMap<Compiled, Revision>();

export function requireValid(compiled: Compiled, file?: string): Revision {
  if (!compiled.valid) throw invalidDefinition(compiled.diagnostics, file);
  const revision = revisions.get(compiled) ?? revisionOf(compiled);
  revisions.set(compiled, revision);
  return revision;
}

export function callsOf(plan: Plan): ChildTarget[] {
  return allSteps(plan).flatMap(({ action }) => (action.kind === 'child' ? action.target : []));
}

/**
 * The revision that each call of the plan and of its children names now. One that is missing or retired is left out.
 * A name without a version is a file of the workflow folders, or else the newest saved version.
 */
export async function resolveChildren({ store, settings }: Service, plan: Plan): Promise<Map<string, Revision>> {
  const children = new Map<string, Revision>();
  const pending = new Map(callsOf(plan).map((target) => [childTargetName(target), target]));
  let files: WorkflowFile[] | undefined;
  for (const [name, { key, version }] of pending) {
    if (!version) files ??= await readWorkflowFolders(settings);
    const file = version ? undefined : fileNamed(files ?? [], key);
    const [row] = file ? [] : await findDefinitions(store.db, { workflowKey: key, version, lifecycleStatus: 'active' });
    const revision = file
      ? requireValid(file.compiled, file.file)
      : row && activeRevision({ row, revision: await getRevision(store.db, row.revisionId) });
    if (!revision) continue;
    children.set(name, revision);
    for (const target of callsOf(revision.plan)) pending.set(childTargetName(target), target);
  }
  return children;
}
