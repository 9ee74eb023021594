import type { JsonObject } from '../../interpreter/json.js';
import type { JsonText } from '../json-text.js';

export interface SessionTables {
  sessions: SessionRow;
}

/** Its turns are the agent runs whose conversation id is its `id`. It outlives the run that launched it. */
export interface SessionRow {
  id: string;
  runId: string;
  /** The launching step's idempotency key, so that a retry of the step finds the session again. */
  launchKey: string;
  agentId: string | null;
  agentHandle: string | null;
  modelKey: string;
  taskKey: string | null;
  role: string;
  /** Where its agent and its commands work: in the worktree, if it has one. */
  directory: string;
  /** Several sessions may share one. */
  worktreePath: string | null;
  /** 0 until its worktree has been checked out whole. */
  isReady: number;
  createdAt: number;
  worktree: JsonText<Worktree> | null;
  options: JsonText<SessionOptions>;
}

export type Worktree = {
  path: string;
  /** The repository's own `.git` folder. */
  gitDir: string;
  branch: string;
  baseRef: string;
  headAtStart: string;
};

export type SessionOptions = { maxRuntimeSeconds?: number; instructions?: string; config?: JsonObject };
