import semver from 'semver';
import { containsText } from './run-search.js';
import type { Db, Tx } from './store.js';
import type { DefinitionRow } from './tables.js';

export type DefinitionFilter = Partial<
  Record<'workflowKey' | 'version' | 'contentHash' | 'packKey' | 'capabilityKey', string> &
    Pick<DefinitionRow, 'lifecycleStatus'>
> & { query?: string };

/** By key, and newest version first. */
export async function findDefinitions(db: Db, { query, ...exact }: DefinitionFilter): Promise<DefinitionRow[]> {
  let definitions = db.selectFrom('definitions').selectAll();
  definitions = definitions.where((where) => where.and(exact));
  if (query) definitions = definitions.where(containsText(['workflowKey', 'name', 'description'], query));
  return (await definitions.execute()).sort(inCatalogOrder);
}

type Versioned = Pick<DefinitionRow, 'workflowKey' | 'version'>;

export function inCatalogOrder(a: Versioned, b: Versioned): number {
  const order = (x: string, y: string) => Number(x > y) - Number(x < y);
  const parsed = ({ version }: Versioned) => semver.parse(version) ?? semver.coerce(version) ?? '0.0.0';
  return order(a.workflowKey, b.workflowKey) || semver.rcompare(parsed(a), parsed(b)) || order(b.version, a.version);
}

export async function putDefinition(tx: Tx, row: DefinitionRow): Promise<void> {
  const insert = tx.db.insertInto('definitions').values(row);
  await insert.onConflict((conflict) => conflict.columns(['workflowKey', 'version']).doUpdateSet(row)).execute();
}
