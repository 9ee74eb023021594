import type { Service } from './service.js';

/** The changes that belong to no run, or that outlive one. Newest first. */
export function auditLog({ store }: Service, limit: number) {
  const entries = store.db.selectFrom('audit').select(['at', 'actor', 'action', 'target', 'reason']);
  return entries.orderBy('id', 'desc').limit(limit).execute();
}
