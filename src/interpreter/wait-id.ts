import { innerSteps, iterates, type Plan, type Step } from './plan.js';

/*
 * A wait's id is its step's path and then its era: `~2` after two rewinds, `~f2` in the second pass of `finally`.
 * Callback tokens hold these ids, so their form must not change.
 */

export const rewindEra = (rewinds: number) => `~${rewinds}`;
export const cleanUpEra = (cleanUps: number) => (cleanUps > 1 ? `~f${cleanUps}` : '');

/** Of an era, or of an id. */
export function rewindsOf(id: string): number {
  return Number(/~(\d+)$/.exec(id)?.[1] ?? 0);
}

/** `deploy[3].done~1` is a wait of the step `done`. */
export function stepKeyOf(waitId: string): string {
  return waitId.replace(/^.*\./, '').replace(/[[~].*$/, '');
}

/** Whether the plan has the step, and no wait of it can have this id. */
export function misnamesWait(plan: Plan, stepKey: string, waitId: string): boolean {
  const shapesIn = (step: Step, scope: string): string[] => {
    if (step.id === stepKey) return [scope + stepKey + (step.corridor ? '[]' : '')];
    return innerSteps(step).flatMap((inner) => shapesIn(inner, iterates(step) ? `${scope}${step.id}[].` : scope));
  };
  const [shape] = [plan.body, ...(plan.finally ? [plan.finally] : [])].flatMap((root) => shapesIn(root, ''));
  return shape !== undefined && waitId.replace(/\[\d+\]/g, '[]').replace(/~f?\d+$/, '') !== shape;
}
