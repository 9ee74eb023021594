import type { Kysely } from 'kysely';
import type { Dialect } from '../schema.js';
import { agents } from './agents.js';
import { catalog } from './catalog.js';
import { operations } from './operations.js';
import { runText } from './run-text.js';
import { runs } from './runs.js';

/** The schema of release 0.1.0. */
export async function first(db: Kysely<unknown>, dialect: Dialect): Promise<void> {
  for (const create of [catalog, runs, runText, agents, operations]) await create(db, dialect);
}
