import { nodesOf } from '../../interpreter/expression.js';
import {
  authoredId,
  innerSteps,
  loopOf,
  operandsOf,
  type Plan,
  type Step,
  stepsWithin,
} from '../../interpreter/plan.js';
import { latestAttempt } from '../../store/attempts.js';
import type { Db } from '../../store/store.js';
import type { RunRow } from '../../store/tables.js';
import { Refusal } from '../refusal.js';

/** The id of the step that `from_step` names, if the run can be repeated from there. */
export async function rewindTarget(db: Db, run: RunRow, plan: Plan, fromStep: string, force = false): Promise<string> {
  const body = innerSteps(plan.body);
  const loopStarts = body.map((step) => loopOf(step)?.target);
  const steps = body.filter(({ id, corridor }) => !corridor || loopStarts.includes(id));
  const step = steps.find(({ id }) => authoredId(id) === fromStep);
  if (!step) {
    const choices = steps.map(({ id }) => authoredId(id));
    throw refusal(`from_step must be a top-level step, and of a loop its first: ${choices.slice(0, 50).join(', ')}.`);
  }
  if (!(await latestAttempt(db, run.id, fromStep))) {
    throw refusal(`The run never reached "${fromStep}". from_step repeats steps; it cannot skip ahead.`);
  }
  const start = body.indexOf(step);
  const renewed = new Set(
    body
      .slice(start)
      .flatMap(stepsWithin)
      .map(({ id }) => id),
  );
  for (const earlier of force ? [] : body.slice(0, start)) {
    const wait = waitsHandedOutBy(earlier).find((id) => renewed.has(id));
    if (wait === undefined || (await latestAttempt(db, run.id, earlier.id))?.status !== 'completed') continue;
    throw refusal(
      `"${earlier.id}" handed out the callback of "${wait}", which would get a new one that its sender does not have. Repeat from "${earlier.id}", or with force pass the new one on yourself.`,
    );
  }
  return step.id;
}

function waitsHandedOutBy(step: Step): string[] {
  const operands = stepsWithin(step).flatMap(operandsOf);
  return operands.flatMap(nodesOf).flatMap((node) => {
    if (node.kind === 'callback') return node.wait;
    return node.kind === 'path' && node.source.root === 'waitId' ? node.source.id : [];
  });
}

const refusal = (message: string) => new Refusal('invalid_request', message);
