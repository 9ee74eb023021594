import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { migrate } from './migrations/migrate.js';
import { type Database, Store } from './store.js';

/** What all the processes that share a store have in common. */
export interface Installation {
  id: string;
  /** The key behind callback tokens. */
  callbackKey: string;
}

interface StoreOptions {
  home: string;
  /** PostgreSQL, in place of SQLite in the home. */
  databaseUrl?: string;
  /** A command, beside which an older service may be using the store. */
  isGuest?: boolean;
  onError(error: Error): void;
}

export async function openStore(options: StoreOptions): Promise<{ store: Store; installation: Installation }> {
  const database = await openDatabase(options);
  const store = new Store(database);
  try {
    const installation = await store.write(async ({ db, lock }) => {
      await lock('migrations');
      await migrate(db, database.dialect, options.isGuest ?? false);
      const settle = async (name: string, value: string) => {
        const insert = db.insertInto('installation').values({ name, value });
        const upsert = insert.onConflict((conflict) => conflict.column('name').doUpdateSet({ name }));
        return (await upsert.returning('value').executeTakeFirstOrThrow()).value;
      };
      return {
        id: await settle('id', randomBytes(6).toString('hex')),
        callbackKey: await settle('callbackKey', randomBytes(32).toString('hex')),
      };
    });
    return { store, installation };
  } catch (error) {
    await store.close();
    throw error;
  }
}

async function openDatabase({ home, databaseUrl, onError }: StoreOptions): Promise<Database> {
  if (databaseUrl) return (await import('./postgres.js')).openPostgres(databaseUrl, onError);
  return (await import('./sqlite.js')).openSqlite(join(home, 'holdfast.db'));
}
