import { asText, type JsonObject } from '../../interpreter/json.js';
import { decodeIfAny } from '../json-text.js';
import type { Db } from '../store.js';

/** An operator must see what a tool is about to be given. That may be private, so it joins the gate only in the store. */
export async function withAwaitedCall(db: Db, runId: string, gate: JsonObject): Promise<JsonObject> {
  if (typeof gate.agentRunId !== 'string') return gate;
  const runs = db.selectFrom('agentRuns').select('progress').where('runId', '=', runId);
  const toolCall = decodeIfAny((await runs.where('id', '=', gate.agentRunId).executeTakeFirst())?.progress)?.awaiting;
  if (!toolCall) return gate;
  return {
    ...gate,
    toolCall,
    prompt: `${asText(gate.prompt)} The input:\n\n${JSON.stringify(toolCall.input, null, 2)}`,
  };
}
