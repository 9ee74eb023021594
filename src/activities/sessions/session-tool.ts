import type { JsonObject } from '../../interpreter/json.js';
import { answerOf, lastOfConversation } from '../../store/agents/agent-runs.js';
import { decode, decodeIfAny } from '../../store/json-text.js';
import { openTurnsOf } from '../../store/sessions/sessions.js';
import type { SessionRow } from '../../store/sessions/tables.js';
import type { Db, Store } from '../../store/store.js';
import { parseArguments } from '../effects/arguments.js';
import type { BuiltInTool } from '../effects/tool.js';
import { abortTurns } from './abort.js';
import { toolArguments } from './arguments.js';
import { requireSession, sessionEnvelope } from './session.js';

type Filter = { taskKey?: string; role?: string; agentHandle?: string; limit?: number; before?: string };

/** The built-in `pm_session`. A second abort could stop a turn that was sent after the first, so it is not repeated. */
export function sessionTool(store: Store): BuiltInTool {
  const { db } = store;
  return {
    repeatSafe: ({ action }) => action !== 'abort',
    async run(inputs, { runId, signal, redact }): Promise<JsonObject> {
      const args = parseArguments(toolArguments, inputs);
      if (args.action === 'list') return listSessions(db, args);
      const session = await requireSession(db, args.sessionUlid);
      const sessionUlid = session.id;
      if (args.action === 'get') return { ...(await viewOf(db, session)), lastTurn: await lastTurnOf(db, sessionUlid) };
      if (args.action === 'config') {
        const { config, maxRuntimeSeconds = null } = decode(session.options);
        return { sessionUlid, config: { ...config, launcherConfigKey: session.modelKey, maxRuntimeSeconds } };
      }
      const message = redact(`Run ${runId} aborted the session${args.reason ? `: ${args.reason}` : '.'}`);
      return { sessionUlid, abortedTurns: await abortTurns(store, sessionUlid, message, signal) };
    },
  };
}

export async function listSessions(db: Db, { limit = 50, before, ...filter }: Filter) {
  let query = db.selectFrom('sessions').selectAll().where('isReady', '=', 1);
  for (const column of ['taskKey', 'role', 'agentHandle'] as const) {
    if (filter[column] !== undefined) query = query.where(column, '=', filter[column]);
  }
  if (before) query = query.where('id', '<', before);
  const rows = await query
    .orderBy('id', 'desc')
    .limit(limit + 1)
    .execute();
  const sessions = await Promise.all(rows.slice(0, limit).map((session) => viewOf(db, session)));
  return { sessions, hasMore: rows.length > limit };
}

async function viewOf(db: Db, session: SessionRow) {
  const openTurns = (await openTurnsOf(db, session.id)).length;
  return {
    ...sessionEnvelope(session),
    status: openTurns > 0 ? 'running' : 'idle',
    openTurns,
    runUlid: session.runId,
    taskKey: session.taskKey,
    role: session.role,
    agentHandle: session.agentHandle,
    launcherConfigKey: session.modelKey,
    directory: session.directory,
    branch: decodeIfAny(session.worktree)?.branch ?? null,
    createdAt: session.createdAt,
  };
}

async function lastTurnOf(db: Db, sessionId: string): Promise<JsonObject | null> {
  const turn = await lastOfConversation(db, sessionId);
  if (!turn) return null;
  return { seq: turn.seq, runUlid: turn.runId, status: turn.status, message: (await answerOf(db, turn)) ?? null };
}
