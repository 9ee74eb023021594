import type { JsonObject } from '../interpreter/json.js';
import { decode, encode } from '../store/json-text.js';
import type { Db, Tx } from '../store/store.js';
import type { StoredUserTool } from './effects/user-tool.js';

type Pin = { id: string; revision: string; contentHash?: string };

/** By its hash, or else by id and revision: another engine's hash cannot be recomputed here. */
export async function findUserTool(db: Db, { id, revision, contentHash }: Pin): Promise<StoredUserTool | undefined> {
  const tools = db.selectFrom('userTools').where('id', '=', id).where('revision', '=', revision);
  const known = await tools.select('contentHash').orderBy('createdAt', 'desc').execute();
  const match = known.find((row) => row.contentHash === contentHash) ?? known[0];
  const row = match && (await tools.select('tool').where('contentHash', '=', match.contentHash).executeTakeFirst());
  return row && (decode(row.tool) as unknown as StoredUserTool);
}

/** Earlier content under the same id and revision stays, for the definitions that pin it. */
export async function putUserTool(tx: Tx, tool: StoredUserTool): Promise<void> {
  const { id, revision } = tool.manifest;
  const row = {
    contentHash: tool.contentHash,
    id,
    revision,
    createdAt: tx.now,
    tool: encode(tool as unknown as JsonObject),
  };
  const insert = tx.db.insertInto('userTools').values(row);
  await insert.onConflict((conflict) => conflict.column('contentHash').doUpdateSet({ createdAt: tx.now })).execute();
}
