import { waitUlid } from '../../interpreter/derived-ids.js';
import { asText, readPath } from '../../interpreter/json.js';
import { allSteps } from '../../interpreter/plan.js';
import { stepKeyOf } from '../../interpreter/wait-id.js';
import { attemptsOf } from '../../store/attempts.js';
import { decodeIfAny } from '../../store/json-text.js';
import { getRevision } from '../../store/revisions.js';
import { findSession } from '../../store/sessions/sessions.js';
import type { Db } from '../../store/store.js';
import type { RunRow, WaitRow } from '../../store/tables.js';
import { latestOpening } from '../../store/waits.js';
import { Refusal } from '../refusal.js';

const authoredNames = ['sourceSessionUlid', 'reviewId', 'assignmentId'] as const;

/** What an input may say of its wait, besides the token. */
export type References = Partial<Record<'stepKey' | 'waitUlid' | 'taskKey' | (typeof authoredNames)[number], string>>;

export function mismatch(name: string): Refusal {
  const message = `${name} does not match the wait that the token belongs to. get_run with includeSteps shows its references in the attempt's inputJson.`;
  return new Refusal('invalid_request', message);
}

/** Catches an input that holds the right token for the wrong piece of work. */
export async function requireMatching(db: Db, run: RunRow, waitId: string, given: References): Promise<void> {
  const opened = await latestOpening(db, run.id, waitId);
  const accepted: Record<string, (string | null | undefined)[] | undefined> = {
    stepKey: [stepKeyOf(waitId), opened?.path],
    waitUlid: [opened && waitUlid(run.id, opened.round)],
    taskKey: [run.taskKey],
    ...(await authoredReferences(db, run, waitId, opened)),
  };
  for (const name of ['stepKey', 'waitUlid', 'taskKey', ...authoredNames] as const) {
    if (given[name] !== undefined && accepted[name]?.includes(given[name]) === false) throw mismatch(name);
  }
  const session = given.sourceSessionUlid ? await findSession(db, given.sourceSessionUlid) : undefined;
  if (session?.taskKey && run.taskKey && session.taskKey !== run.taskKey && !accepted.sourceSessionUlid) {
    const message = `sourceSessionUlid is a session of the task "${session.taskKey}", and this run's task is "${run.taskKey}".`;
    throw new Refusal('invalid_request', message);
  }
}

/** The names in the step's `references`, each with the value that it had when the wait opened. Until then it has none. */
async function authoredReferences(db: Db, run: RunRow, waitId: string, opened: WaitRow | undefined) {
  const { plan } = await getRevision(db, run.revisionId);
  const action = allSteps(plan).find(({ id }) => id === stepKeyOf(waitId))?.action;
  if (action?.kind !== 'wait' || action.references?.kind !== 'object') return {};
  const attempts = attemptsOf(db, run.id).select('input');
  const attempt = opened && (await attempts.where('ref', '=', opened.attemptRef).executeTakeFirst());
  const frozen = (name: string) => asText(readPath(decodeIfAny(attempt?.input), ['references', name]));
  return Object.fromEntries(Object.keys(action.references.fields).map((name) => [name, [frozen(name)]]));
}
