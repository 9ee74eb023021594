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
  // As text, since the order of a plan's keys is that of a request's body.
  return { id: hashOf([contentHash, JSON.stringify(plan)]), contentHash, format, definition, plan };
}

/** `savedAt` is for one that enters the catalog. */
export async function putRevision(db: Db, revision: Revision, savedAt: number | null = null): Promise<void> {
  const { id, contentHash, format, definition, plan } = revision;
  const isSaved = savedAt !== null;
  if (!isSaved && (await db.selectFrom('revisions').select('id').where('id', '=', id).executeTakeFirst())) return;
  await db
    .insertInto('revisions')
    .values({ id, contentHash, format, definition: encode(definition), plan: encode(plan), savedAt })
    .onConflict((conflict) => (isSaved ? conflict.column('id').doUpdateSet({ savedAt }) : conflict.doNothing()))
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

/** Finds overwritten revisions too. One content may have been compiled to several plans, of which the last one counts. */
export async function findSavedRevision(db: Db, contentHash: string): Promise<Revision | undefined> {
  const saved = db.selectFrom('revisions').select('id').where('savedAt', 'is not', null).orderBy('savedAt', 'desc');
  const row = await saved.where('contentHash', '=', contentHash).executeTakeFirst();
  return row && getRevision(db, row.id);
}
