import { StepFailure } from '../../interpreter/failure.js';
import { asText, type JsonObject, preview, readPath } from '../../interpreter/json.js';
import type { Purpose } from '../agents/purpose.js';
import type { AgentTurn } from '../agents/turn.js';
import { parseAnswer } from '../agents/typed-output.js';
import type { OutputGate } from './arguments.js';
import { expectsReview, publishReviewTool, type Review, reviewIn } from './review.js';
import type { SessionEnvelope } from './session.js';

/** What a step expects of a turn. `review` names the review that the turn may publish. */
export type Expectation = {
  session: SessionEnvelope;
  expected: string[];
  gate?: OutputGate;
  review?: { reviewId?: string; assignmentId?: string };
};

type Decision = { outcome: string; payload: JsonObject; evidence?: JsonObject };

export function expectationOf({ details }: Pick<AgentTurn['assignment'], 'details'>): Expectation {
  return details as Expectation;
}

export const sessionPurpose: Purpose = {
  tools: ({ assignment, progress }) => (expectationOf(assignment).review ? [publishReviewTool(progress.notes)] : []),
  needsNoAnswer: ({ progress }) => reviewIn(progress.notes) !== undefined,
  finish(answer, { assignment, progress, sealed }) {
    const review = reviewIn(sealed.redacted(progress.notes));
    return turnResult(expectationOf(assignment), asText(answer), review);
  },
};

/** Throws where the turn has not given what the step expects. */
export function turnResult(expectation: Expectation, message: string, review: Review | undefined) {
  const { session, expected, gate } = expectation;
  const { outcome, payload, evidence }: Decision = gate
    ? passGate(gate, message, session)
    : expectsReview(expected)
      ? followReview(expectation, review)
      : { outcome: expected[0] ?? 'completed', payload: review ? { review } : {} };
  return {
    status: 'succeeded' as const,
    value: { session, input: { outcome, payload: { message, ...payload } } },
    evidence: { ...evidence, outcome, sourceSessionUlid: session.sessionUlid },
  };
}

function passGate(
  { key, extract, outcomes, payload }: OutputGate,
  message: string,
  session: SessionEnvelope,
): Decision {
  const invalid = (problem: string) =>
    new StepFailure('gate_invalid', `The gate "${key}" cannot read the agent's final message: ${problem}`);
  const parsed = parseAnswer(message);
  if (parsed === undefined) throw invalid(`it is not JSON, or has text around the JSON. It is ${preview(message)}.`);
  const segments = [...extract.path.matchAll(/\.([^.[]+)|\[(\d+)\]/g)].map(
    ([, field, index]) => field ?? Number(index),
  );
  const value = readPath(parsed, segments);
  const outcome = typeof value === 'object' || value === undefined ? undefined : readPath(outcomes, [`${value}`]);
  if (typeof outcome !== 'string')
    throw invalid(`${extract.path} is ${preview(value)}, and must be one of ${Object.keys(outcomes).join(', ')}.`);
  return {
    outcome,
    payload: {
      gate: { key, outcome, ...(payload?.includeParsed && { parsed }) },
      ...(payload?.includeSession && { session }),
    },
    evidence: { gateKey: key, gateKind: 'session_output', invalid: false },
  };
}

function followReview({ expected, review: names }: Expectation, review: Review | undefined): Decision {
  if (!review) throw new StepFailure('review_missing', 'The agent ended its turn without calling publish_review.');
  const outcome = `review_${review.verdict}`;
  if (!expected.includes(outcome)) {
    const message = `The review's verdict is ${review.verdict}, and the step expects ${expected.join(', ')}. The review says: ${review.body}`;
    throw new StepFailure('unexpected_outcome', message, { retry: 'manual' });
  }
  return { outcome, payload: { review }, evidence: { ...names, reviewStatus: review.verdict } };
}
