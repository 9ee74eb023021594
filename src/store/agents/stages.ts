import type { Json } from '../../interpreter/json.js';
import { decode } from '../json-text.js';
import type { Db } from '../store.js';
import { type AgentRunStanding, agentRunsOf } from './agent-runs.js';
import type { AgentRunRow } from './tables.js';

export type Checkpoint = { state: 'done' } | { state: 'wait'; afterSeconds: number; reason: string; resumeAt: number };

/** Every attempt at every stage of a Workflow, oldest first. */
export function stageRunsOf(db: Db, runId: string): Promise<AgentRunStanding[]> {
  return agentRunsOf(db).where('runId', '=', runId).orderBy('seq').execute();
}

export function stageIndexOf(ref: string | null | undefined): number {
  return Number.parseInt(ref?.slice('stage_'.length) ?? '', 10);
}

export function checkpointIn(notes: Record<string, Json>): Checkpoint | undefined {
  return notes.checkpoint as Checkpoint | undefined;
}

/** A checkpoint counts only if its Run completed. */
export function deferralOf({ status, progress }: Pick<AgentRunRow, 'progress'> & { status: string }) {
  const checkpoint = checkpointIn(decode(progress).notes);
  return status === 'completed' && checkpoint?.state === 'wait' ? checkpoint : undefined;
}
