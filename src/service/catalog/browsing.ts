import { readPath } from '../../interpreter/json.js';
import type { Field } from '../../interpreter/plan.js';
import { type DefinitionFilter, findDefinitions, inCatalogOrder } from '../../store/definitions.js';
import { getRevision, type Revision } from '../../store/revisions.js';
import type { DefinitionRow } from '../../store/tables.js';
import { pageOf } from '../paging.js';
import type { Service } from '../service.js';

function summaryOf(row: DefinitionRow) {
  const { revisionId: _revision, calls: _calls, sourceRelpath: _source, ...shown } = row;
  return shown;
}

export function definitionView(row: DefinitionRow, { plan, definition, contentHash }: Revision) {
  const outputs = readPath(definition, ['workflow', 'outputs']) ?? {};
  const inputs: Record<string, Field> = plan.inputs;
  return { ...summaryOf(row), name: plan.name, contentHash, sourceRelpath: row.sourceRelpath, inputs, outputs };
}

export interface DefinitionQuery extends DefinitionFilter {
  latestOnly?: boolean;
  detail?: 'summary' | 'full';
  limit: number;
  /** The `key@version` after which the page starts. */
  cursor?: string;
}

export async function listDefinitions(
  { store }: Service,
  { latestOnly, detail, limit, cursor, ...filter }: DefinitionQuery,
) {
  const all = await findDefinitions(store.db, filter);
  const wanted = latestOnly ? all.filter((row, index) => row.workflowKey !== all[index - 1]?.workflowKey) : all;
  const [, workflowKey = '', version = ''] = /^(.*)@(.*)$/.exec(cursor ?? '') ?? [];
  const rest = wanted.filter((row) => inCatalogOrder(row, { workflowKey, version }) > 0);
  const { rows, page } = pageOf(rest, limit, (row) => `${row.workflowKey}@${row.version}`);
  const inFull = async (row: DefinitionRow) => definitionView(row, await getRevision(store.db, row.revisionId));
  return { definitions: detail === 'full' ? await Promise.all(rows.map(inFull)) : rows.map(summaryOf), page };
}
