import { literal } from '../../interpreter/expression.js';
import { StepFailure } from '../../interpreter/failure.js';
import type { Plan, Step } from '../../interpreter/plan.js';
import { insertAgentRun } from '../../store/agents/agent-runs.js';
import type { Assignment } from '../../store/agents/tables.js';
import { appendEvents } from '../../store/events.js';
import { hashOf } from '../../store/ids.js';
import { decode, encode } from '../../store/json-text.js';
import { enterOutbox } from '../../store/outbox.js';
import { putRevision, revisionOf } from '../../store/revisions.js';
import { childrenOf, insertRun } from '../../store/runs.js';
import type { Db, Store, Tx } from '../../store/store.js';
import type { RunRow } from '../../store/tables.js';
import { type AgentRuntime, lockLiveRun, type Opening } from '../agents/runtime.js';
import { sealAssignment } from '../agents/sealed-text.js';
import type { Effect, EffectContext } from '../effect.js';

const turn: Step = {
  id: 'turn',
  name: 'Turn',
  onError: 'fail',
  action: { kind: 'effect', effect: 'detachedTurn', args: literal({}), repeatSafe: true },
};
const purpose = 'detached';
const name = 'Detached turn';
const action = { kind: 'block' as const, steps: [turn], maxConcurrent: 1, gives: 'last' as const };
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
      child = await insertChild(tx, parent, parentRef, context);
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

async function insertChild(tx: Tx, parent: RunRow, parentRef: string, context: EffectContext): Promise<RunRow> {
  const { stepKey, path, attemptRef } = context;
  const parentStep = encode({ stepKey, path, attemptRef, detached: true });
  await putRevision(tx.db, revision, { saved: false });
  const child = await insertRun(tx, {
    family: parent.family,
    origin: 'child',
    actor: parent.actor,
    owner: parent.owner,
    cwd: parent.cwd,
    retentionMs: parent.retentionMs,
    contextRef: parent.contextRef,
    taskKey: parent.taskKey,
    projectKey: parent.projectKey,
    revision,
    inputs: {},
    options: {},
    pins: {},
    lineage: { rootId: parent.rootId, parentId: parent.id, parentRef, parentStep, depth: parent.depth + 1 },
  });
  await enterOutbox(tx, child);
  const detail = { childRunUlid: child.id };
  await appendEvents(tx, parent, [{ type: 'child_run_started', stepKey, attemptRef, detail }]);
  return child;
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
