import type { Step } from '../../interpreter/plan.js';

/** What the kind of a step decides. `timeout` is its default, which the step's own `timeoutSeconds` replaces. */
export type StepBody = Pick<Step, 'action' | 'shape' | 'timeout'>;
