import { literal } from '../../interpreter/expression.js';
import { StepFailure } from '../../interpreter/failure.js';
import type { Plan, Step } from '../../interpreter/plan.js';
import { insertAgentRun } from '../../store/agents/agent-runs.js';
import type { Assignment } from '../../store/agents/tables.js';
import { hashOf } from '../../store/ids.js';
import { decode } from '../../store/json-text.js';
import { putRevision, revisionOf } from '../../store/revisions.js';
import { childrenOf } from '../../store/runs.js';
import type { Db, Store } from '../../store/store.js';
import { type AgentRuntime, lockLiveRun, type Opening } from '../agents/runtime.js';
import { sealAssignment } from '../agents/sealed-text.js';
import { insertChildRun } from '../child-changes.js';
import type { Effect, EffectContext } from '../effect.js';

const purpose = 'detached';
const name = 'Detached turn';
const take = { kind: 'effect', effect: 'detachedTurn', args: literal({}), repeatSafe: true } as const;
const steps: Step[] = [{ id: 'turn', name: 'Turn', onError: 'fail', action: take }];
const action = { kind: 'block', steps, maxConcurrent: 1, gives: 'last' } as const;
const body: Step = { id: '$body', name, hidden: true, onError: 'fail', action };
const plan: Plan = { format: 1, key: 'session-turn', name, version: '1.0.0', inputs: {}, body };
const revision = revisionOf({ contentHash: hashOf(plan), format: 'turn', definition: {}, plan });

/** Starts a detached child run for the turn, which joins its session's queue at once: turns keep the order of sending. */
export function sendDetached(store: Store, context: EffectContext, opening: Opening) {
  return store.write(async (tx) => {
    const parent = await lockLiveRun(tx, context.runId);
    if (parent.cancelRequested) throw new StepFailure('cancelled', 'The run was stopped.');
    const parentRef = `turn ${context.idempotencyKey}`;
    let child = await childrenOf(tx.db, parent.id).where('parentRef', '=', parentRef).executeTakeFirst();
    if (!child) {
      const { stepKey, path, attemptRef } = context;
      await putRevision(tx.db, revision);
      child = await insertChildRun(tx, parent, parentRef, { stepKey, path, attemptRef, detached: true }, { revision });
      const assignment = sealedFor(opening.assignment, context);
      await insertAgentRun(tx, { ...opening, purpose, assignment, runId: child.id, openedBy: null, attemptRef: null });
    }
    const { seq } = await firstTurnOf(tx.db, child.id);
    return { turnClientRequestId: child.id, baselineSeq: seq - 1 };
  });
}

/** A callback URL in the prompt is the sender's, though another run fills it in. */
function sealedFor(assignment: Assignment, context: EffectContext): Assignment {
  const sealed = context.sealed.map((node) => (node.kind === 'callback' ? { ...node, runId: context.runId } : node));
  return sealAssignment(assignment, { ...context, sealed });
}

function firstTurnOf(db: Db, runId: string) {
  const gone = () => new StepFailure('session_not_found', 'The session has been deleted.', { retry: 'never' });
  const turns = db.selectFrom('agentRuns').select(['seq', 'conversationId', 'assignment']).where('runId', '=', runId);
  return turns.orderBy('seq').limit(1).executeTakeFirstOrThrow(gone);
}

/** The one step of that child. Its first attempt takes the turn that waits in the queue, and a retry sends it anew. */
export function detachedTurnEffect(runtime: AgentRuntime): Effect {
  const { store } = runtime.dependencies;
  return {
    async run(_, context) {
      const { runId, ref: openedBy, attemptRef } = context;
      await store.write(({ db }) => {
        const adopt = db.updateTable('agentRuns').set({ openedBy, attemptRef });
        return adopt.where('runId', '=', runId).where('openedBy', 'is', null).execute();
      });
      return runtime.begin(context, async () => {
        const { conversationId, assignment } = await firstTurnOf(store.db, runId);
        return { purpose, conversationId, assignment: decode(assignment) };
      });
    },
  };
}
