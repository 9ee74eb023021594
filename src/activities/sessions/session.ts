import { StepFailure } from '../../interpreter/failure.js';
import type { Persona } from '../../store/agents/tables.js';
import { decodeIfAny } from '../../store/json-text.js';
import { findSession } from '../../store/sessions/sessions.js';
import type { SessionRow } from '../../store/sessions/tables.js';
import type { Db } from '../../store/store.js';
import { activeAgent, barePersona, personaOf } from '../agents/persona.js';
import type { Settings } from '../settings.js';

export async function requireSession(db: Db, id: string): Promise<SessionRow> {
  const session = await findSession(db, id);
  if (session?.isReady) return session;
  const message = session
    ? `The launch of the session ${id} did not finish. Retry it in run ${session.runId}.`
    : `There is no session "${id}". It may have been deleted with its run.`;
  throw new StepFailure('session_not_found', message, { retry: 'manual' });
}

/** With no Agent, a model alone. With no model, the Agent's own. */
export async function personaNamed(
  db: Db,
  settings: Settings,
  agent: string | null | undefined,
  modelKey: string | undefined,
): Promise<Persona> {
  return agent ? personaOf(settings, await activeAgent(db, agent), modelKey) : barePersona(settings, modelKey);
}

/** A step's `$.normalized.session`. */
export function sessionEnvelope({ id, worktreePath, worktree }: SessionRow) {
  const { baseRef = null, headAtStart = null } = decodeIfAny(worktree) ?? {};
  return { sessionUlid: id, worktreePath, baseRef, headAtStart };
}

export type SessionEnvelope = ReturnType<typeof sessionEnvelope>;
