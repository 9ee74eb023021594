import { type Checkpoint, checkpointIn } from '../../store/agents/stages.js';
import type { RuntimeTool } from './purpose.js';
import type { AgentTurn } from './turn.js';

export const checkpointToolName = 'workflow_stage_checkpoint';
export const maxDeferrals = 120;
const longestWaitSeconds = 604_800;
const giveUp = 'If the work is not done, do not checkpoint "done": say so and stop.';

/** How far a deferrable stage may still wait. `endsAt` is in epoch milliseconds. */
export type DeferralWindow = { endsAt: number; deferralsLeft: number };

export function checkpointTool({ progress: { notes } }: AgentTurn, window: DeferralWindow): RuntimeTool {
  return {
    name: checkpointToolName,
    description:
      'Your last tool call in this stage. Give your whole answer after it. "done" advances the Workflow. "wait", with afterSeconds and reason, ends this run and has the stage checked again later.',
    inputSchema: {
      type: 'object',
      properties: {
        state: { type: 'string', enum: ['done', 'wait'] },
        afterSeconds: { type: 'integer', minimum: 1, maximum: longestWaitSeconds },
        reason: { type: 'string', maxLength: 256, description: 'What is still awaited.' },
      },
      required: ['state'],
      additionalProperties: false,
    },
    isFinal: true,
    call(input) {
      const {
        state,
        afterSeconds = 0,
        reason = '',
      } = input as { state: string; afterSeconds?: number; reason?: string };
      const resumeAt = Date.now() + afterSeconds * 1000;
      const checkpoint: Checkpoint =
        state === 'wait' ? { state, afterSeconds, reason: reason.trim(), resumeAt } : { state: 'done' };
      const earlier = checkpointIn(notes);
      const error = earlier ? conflict(earlier, checkpoint) : waitProblem(checkpoint, window);
      if (error?.endsWith(giveUp)) notes.waitingIsOver = true;
      if (error) return { error };
      notes.checkpoint ??= checkpoint;
      return { value: { checkpointed: true } };
    },
  };
}

function conflict(earlier: Checkpoint, later: Checkpoint): string | undefined {
  const said = (checkpoint: Checkpoint) => JSON.stringify({ ...checkpoint, resumeAt: undefined });
  return said(earlier) === said(later) ? undefined : `This run has already checkpointed ${said(earlier)}.`;
}

function waitProblem(checkpoint: Checkpoint, { endsAt, deferralsLeft }: DeferralWindow): string | undefined {
  if (checkpoint.state === 'done') return undefined;
  if (!checkpoint.afterSeconds || !checkpoint.reason) return '"wait" needs afterSeconds and reason.';
  if (deferralsLeft <= 0) return `The Workflow has waited ${maxDeferrals} times, and may not wait again. ${giveUp}`;
  if (checkpoint.resumeAt <= endsAt) return undefined;
  const leftSeconds = Math.max(0, Math.floor((endsAt - Date.now()) / 1000));
  return `That is past the stage's waiting window, of which ${leftSeconds} s are left. ${giveUp}`;
}
