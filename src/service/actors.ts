import { findAgent } from '../store/agents/agents.js';
import type { Db } from '../store/store.js';
import type { Caller } from './access.js';
import { Refusal } from './refusal.js';
import { reservedNames } from './tokens.js';

export function bareHandle(handle: string): string {
  return handle.replace(/^@/, '');
}

/** The handle that a caller gave, if it is a known one. */
export async function knownActor(db: Db, handle: string): Promise<string> {
  const name = bareHandle(handle);
  if (reservedNames.includes(name)) return name;
  if (await db.selectFrom('tokens').select('name').where('name', '=', name).executeTakeFirst()) return name;
  if ((await findAgent(db, name))?.handle === name) return name;
  const known = `a registered Agent's handle, a token's name, "operator" or "pm"`;
  throw new Refusal('invalid_request', `actorHandle "${handle}" is not known. Give ${known}, or leave it out.`);
}

/** How a change is attributed. A handle is only a claim, so the token that made it is named too. */
export function attribution(caller: Caller, handle: string | undefined): string {
  return handle === undefined || bareHandle(handle) === caller.name
    ? caller.name
    : `${bareHandle(handle)} (via ${caller.name})`;
}

export async function actorOf(db: Db, caller: Caller, handle: string | undefined): Promise<string> {
  return attribution(caller, handle && (await knownActor(db, handle)));
}
