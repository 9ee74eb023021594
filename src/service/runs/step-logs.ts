import { didYouMean } from '../../definitions/diagnostics.js';
import type { EffectResult } from '../../interpreter/effect.js';
import { asText, clip } from '../../interpreter/json.js';
import { visibleSteps } from '../../interpreter/plan.js';
import { isStopped } from '../../interpreter/state.js';
import { latestAttempt } from '../../store/attempts.js';
import { getRevision } from '../../store/revisions.js';
import type { RunRow } from '../../store/tables.js';
import { Refusal } from '../refusal.js';
import type { Service } from '../service.js';
import { openWaitsUnder } from './open-waits.js';
import { logsOf } from './run-details.js';

/** An end is stamped before it is committed, and perhaps by another machine's clock. */
const overlapMs = 10_000;
const resultChars = 4000;

/** How far a reader has got: the effects that ended before `since`, and of the others so many characters. */
export type LogPosition = { since: number; read: Record<string, number | 'all'> };

/** The output that the reader has yet to see, of the whole run or of one step and those inside it. */
export async function newOutput(service: Service, run: RunRow, step: string | undefined, after?: LogPosition) {
  const now = Date.now();
  const isOver = await isAtRest(service, run, step);
  const isWanted = ({ stepKey, path }: { stepKey: string; path: string }) =>
    step === undefined || [stepKey, path].includes(step) || [`${step}[`, `${step}.`].some((at) => path.startsWith(at));
  const effects = (await logsOf(service, run, after?.since)).filter(isWanted);
  if (step !== undefined && !after && effects.length === 0) await requireStep(service, run, step);

  const read: LogPosition['read'] = {};
  const output = effects.flatMap(({ ref, path, attempt, effect, log: { offset, text } = noLog, result }) => {
    const earlier = after?.read[ref] ?? 0;
    read[ref] = result ? 'all' : offset + text.length;
    if (earlier === 'all') return [];
    // A log that has shrunk is that of a new execution, after a crash.
    const seen = earlier > offset + text.length ? 0 : earlier;
    const fresh = text.slice(Math.max(0, seen - offset));
    const ending = result && endingOf(effect, result, text);
    return fresh || ending ? { path, attempt, lostChars: Math.max(0, offset - seen), text: fresh, ...ending } : [];
  });
  return { output, position: { since: now - overlapMs, read }, isOver };
}

const noLog = { offset: 0, text: '' };

/** Their result is what they wrote. Other effects write little, so their result stands in for it. */
const writingEffects = ['command', 'codingAgent'];

function endingOf(
  effect: string,
  result: EffectResult,
  written: string,
): { error?: string; result?: string } | undefined {
  if (result.status === 'failed') return { error: result.error.message };
  const text = !writingEffects.includes(effect) && result.status === 'succeeded' ? asText(result.value) : '';
  return written.trim() !== text.trim() && text ? { result: clip(text, resultChars) } : undefined;
}

/** Whether nothing more will be written until somebody acts. */
async function isAtRest({ store }: Service, run: RunRow, step: string | undefined): Promise<boolean> {
  if (isStopped(run.status)) return true;
  const latest = step === undefined ? undefined : await latestAttempt(store.db, run.id, step);
  if (latest && latest.path === step && ['completed', 'skipped'].includes(latest.status)) return true;
  return run.status === 'waiting' && (await openWaitsUnder(store.db, run)).some((wait) => !wait.recurs);
}

async function requireStep({ store }: Service, run: RunRow, step: string): Promise<void> {
  const { plan } = await getRevision(store.db, run.revisionId);
  const ids = visibleSteps(plan).map(({ id }) => id);
  if (ids.includes(step.replace(/[[.].*/s, '')) || ids.includes(step)) return;
  throw new Refusal('not_found', `Run ${run.id} has no step "${step}". ${didYouMean(step, ids)}`);
}
