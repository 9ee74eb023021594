import { type Expr, literal } from '../../interpreter/expression.js';
import type { Plan, Step } from '../../interpreter/plan.js';
import { objectExpr } from '../template.js';

/* These plans enter Temporal's history, so they hold names and ids alone. The effects read the rest from the store. */

export function stagedPlan(stages: { name: string; isDeferrable: boolean }[]): Plan {
  const steps = stages.map(({ name, isDeferrable }, index): Step => {
    const action = { ...agentAction('stage', literal({ index })), wakes: isDeferrable };
    const needs = index === 0 ? [] : [`stage_${index - 1}`];
    return { id: `stage_${index}`, name, needs, onError: 'fail', action };
  });
  return planOf('staged-workflow', 'Staged Workflow', steps);
}

/** One step, which advances the agent run that was stored together with the run. */
export function directRunPlan(): Plan {
  const action = agentAction('directRun', objectExpr({}));
  return planOf('agent-run', 'Agent Run', [{ id: 'run', name: 'run', onError: 'fail', action }]);
}

function agentAction(effect: string, args: Expr) {
  return { kind: 'effect' as const, effect, args, repeatSafe: true };
}

function planOf(key: string, name: string, steps: Step[]): Plan {
  const action = { kind: 'block' as const, steps, maxConcurrent: 1, gives: 'last' as const };
  const body: Step = { id: '$body', name, hidden: true, onError: 'fail', action };
  return { format: 1, key, name, version: '1.0.0', inputs: {}, body };
}
