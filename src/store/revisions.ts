import { LRUCache } from 'lru-cache';
import type { JsonObject } from '../interpreter/json.js';
import type { Plan } from '../interpreter/plan.js';
import { hashOf } from './ids.js';
import { decode, encode } from './json-text.js';
import type { Db } from './store.js';

export interface Revision {
  id: string;
  contentHash: string;
  format: string;
  definition: JsonObject;
  plan: Plan;
  /** It was taken from the catalog, and so may start only while its version is active. */
  fromCatalog?: boolean;
}

/** An id is a hash of the content, so an entry is right for any store and for ever. */
const cache = new LRUCache<string, Revision>({ maxSize: 32 * 1024 * 1024 });

export function revisionOf({ contentHash, format, definition, plan }: Omit<Revision, 'id'>): Revision {
  return { id: hashOf([contentHash, plan]), contentHash, format, definition, plan };
}

export async function putRevision(db: Db, revision: Revision, { saved }: { saved: boolean }): Promise<void> {
  const known = await db.selectFrom('revisions').select('saved').where('id', '=', revision.id).executeTakeFirst();
  if (known && (known.saved || !saved)) return;
  const { id, contentHash, format, definition, plan } = revision;
  const row = { id, contentHash, format, definition: encode(definition), plan: encode(plan), saved: Number(saved) };
  await db
    .insertInto('revisions')
    .values(row)
    .onConflict((conflict) => (saved ? conflict.column('id').doUpdateSet({ saved: 1 }) : conflict.doNothing()))
    .execute();
}

export async function getRevision(db: Db, id: string): Promise<Revision> {
  const cached = cache.get(id);
  if (cached) return cached;
  const row = await db.selectFrom('revisions').selectAll().where('id', '=', id).executeTakeFirstOrThrow();
  const { contentHash, format } = row;
  const revision = { id, contentHash, format, definition: decode(row.definition), plan: decode(row.plan) };
  cache.set(id, revision, { size: row.definition.length + row.plan.length });
  return revision;
}

/** Finds overwritten revisions too. */
export async function findSavedRevision(db: Db, contentHash: string): Promise<Revision | undefined> {
  const saved = db.selectFrom('revisions').select('id').where('saved', '=', 1);
  const row = await saved.where('contentHash', '=', contentHash).executeTakeFirst();
  return row && getRevision(db, row.id);
}
