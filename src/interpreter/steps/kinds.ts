import type { Action, ActionOf } from '../plan.js';
import { block } from './block.js';
import { branch } from './branch.js';
import { child } from './child.js';
import { each } from './each.js';
import { effect } from './effect.js';
import { check, stop, value } from './instant.js';
import { repeat } from './repeat.js';
import { sleep } from './sleep.js';
import type { StepKind } from './step-kind.js';
import { wait } from './wait.js';

const kinds: { [Kind in Action['kind']]: StepKind<ActionOf<Kind>> } = {
  block,
  branch,
  check,
  child,
  each,
  effect,
  repeat,
  sleep,
  stop,
  value,
  wait,
};

export function kindOf(action: Action): StepKind<Action> {
  return kinds[action.kind];
}
