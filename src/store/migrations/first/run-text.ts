import { type Kysely, sql } from 'kysely';
import type { Dialect } from '../schema.js';

/**
 * A trigram index of what `query` searches, none of which changes during a run's life. PostgreSQL's needs an extension
 * that its user may not be allowed to add. Rows are matched by id, since `vacuum` may renumber those of `runs`.
 */
export async function runText(db: Kysely<unknown>, dialect: Dialect): Promise<void> {
  if (dialect !== 'sqlite') return;
  const statements = [
    sql`create virtual table runText using fts5(id, workflowKey, name, taskKey, contextRef, tokenize = trigram, columnsize = 0)`,
    sql`create trigger runText_insert after insert on runs begin
      insert into runText values (new.id, new.workflowKey, new.name, new.taskKey, new.contextRef);
    end`,
    // The end of an id is its random part, which few other rows share.
    sql`create trigger runText_delete after delete on runs begin
      delete from runText where id match '"' || substr(old.id, -8) || '"' and id = old.id;
    end`,
  ];
  for (const statement of statements) await statement.execute(db);
}
