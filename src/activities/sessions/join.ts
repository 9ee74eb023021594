import type { NextTurn } from '../../interpreter/effect.js';
import { StepFailure } from '../../interpreter/failure.js';
import { asText, type JsonObject } from '../../interpreter/json.js';
import { isEnded } from '../../interpreter/state.js';
import { decode, decodeIfAny } from '../../store/json-text.js';
import { findRun, summaryOf } from '../../store/runs.js';
import type { Store } from '../../store/store.js';
import { nextLookAt } from '../agents/runtime.js';
import { SealedText } from '../agents/sealed-text.js';
import type { Effect } from '../effect.js';
import { parseArguments } from '../effects/arguments.js';
import { joinArguments } from './arguments.js';
import { expectationOf, turnResult } from './outcome.js';
import { reviewIn } from './review.js';

/** Waits for the run of a detached turn to end, from any run. Between its looks it is a timer, and holds no worker. */
export function joinEffect({ db }: Store): Effect {
  return {
    async run(args, context) {
      const { sessionUlid, turnClientRequestId: runId, expected, since } = parseArguments(joinArguments, args);
      // Read before the turn, which is saved before its run ends.
      const run = await findRun(db, runId);
      const turns = db.selectFrom('agentRuns').select(['status', 'answer', 'progress', 'assignment']);
      const sent = turns.where('runId', '=', runId).where('conversationId', '=', sessionUlid);
      const turn = await sent.orderBy('seq', 'desc').limit(1).executeTakeFirst();
      if (!turn) {
        const message = `The session "${sessionUlid}" has no detached turn "${runId}".`;
        throw new StepFailure('turn_not_found', message, { retry: 'manual' });
      }
      if (run && !isEnded(run.status)) return lookAgain(args, since ?? Date.now());
      if ((run ?? turn).status === 'completed') {
        const assignment = decode(turn.assignment);
        const notes = new SealedText(assignment.sealed ?? [], context).redacted(decode(turn.progress).notes);
        const message = asText(decodeIfAny(turn.answer));
        return turnResult({ ...expectationOf(assignment), expected }, message, reviewIn(notes));
      }
      const advice = run?.status === 'failed' ? ' Retry that run, then this step.' : '';
      const cause = run ? `${run.status}: ${summaryOf(run).error?.message}` : 'deleted.';
      throw new StepFailure('turn_failed', `The detached turn, run ${runId}, is ${cause}${advice}`, {
        retry: 'manual',
      });
    },
  };
}

function lookAgain(args: JsonObject, since: number): NextTurn {
  return {
    status: 'continues',
    effect: 'sessionJoin',
    args: { ...args, since },
    summary: 'waiting for the turn',
    repeatSafe: true,
    pause: { until: nextLookAt(since) },
  };
}
