import { asText, type JsonObject } from '../../interpreter/json.js';
import { decodeIfAny } from '../json-text.js';
import type { Db } from '../store.js';
import { waitsOf } from '../waits.js';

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

/** Read from the open gate, so that a call is never shown before it can be decided, or after. */
export async function awaitedCallOf(db: Db, runId: string, agentRunId: string): Promise<JsonObject | undefined> {
  const open = await waitsOf(db, runId).where('status', '=', 'waiting').where('kind', '=', 'gate').execute();
  const own = open.map(({ gate }) => decodeIfAny(gate)).find((gate) => gate?.agentRunId === agentRunId);
  return own?.toolCall as JsonObject | undefined;
}
