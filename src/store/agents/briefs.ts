import type { Db } from '../store.js';
import type { BriefRef } from './tables.js';

export function briefRevisionsOf(db: Db) {
  return db
    .selectFrom('briefRevisions')
    .innerJoin('briefs', 'briefs.id', 'briefId')
    .select(['id', 'revision', 'name', 'mediaType', 'digest', 'sizeBytes']);
}

export function readBrief(db: Db, { id, revision }: Pick<BriefRef, 'id' | 'revision'>) {
  const versions = briefRevisionsOf(db).select(['content', 'briefRevisions.createdAt']);
  return versions.where('id', '=', id).where('revision', '=', revision).executeTakeFirst();
}
