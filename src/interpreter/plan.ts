import type { Expr } from './expression.js';
import type { Json, JsonObject } from './json.js';

/** What every format compiles to. It is frozen for a run, and nothing that reads it knows the format. */
export interface Plan {
  format: 1;
  key: string;
  name: string;
  version: string;
  description?: string;
  inputs: Record<string, Field>;
  /** A hidden `block` step with the id `$body`. */
  body: Step;
  /** A hidden `block` step with the id `$finally`, run each time the run completes, fails or is cancelled. */
  finally?: Step;
  /** Without it, the run's output is the body's result. */
  output?: { kind: 'fields'; fields: Record<string, Field & { value?: Expr }> } | { kind: 'value'; value: Expr };
  /** Whether anything reads `run.dir`, so that the folder has to exist. */
  usesScratchDir?: boolean;
}

export type FieldType = 'string' | 'integer' | 'number' | 'boolean' | 'object' | 'array';

export interface Field {
  type: FieldType;
  itemType?: FieldType;
  required: boolean;
  default?: Json;
  enum?: Json[];
  description?: string;
}

/** Where a step stands in its file, for messages. */
export interface Place {
  path: string;
  line: number;
  column: number;
}

export interface Step<A extends Action = Action> {
  /** Unique in the plan, and free of `.`, `[`, `~` and `#`. Ids that a compiler invents hold a `$`. */
  id: string;
  name: string;
  place?: Place;
  /** Structure that the author did not write: it leaves no attempts and no events. */
  hidden?: true;
  /** Ids of earlier steps in the same block. A skipped step satisfies its dependents. */
  needs?: string[];
  /** All must hold, or the step is skipped. */
  when?: Check[];
  /** For each attempt: seconds or a duration text. Zero or absent means none. */
  timeout?: Expr;
  /** Automatic retry. The delay doubles from `initialMs` up to `maxMs`. */
  retry?: { maxAttempts: number; initialMs: number; maxMs: number };
  /**
   * `fail` and `block` hand the error to the enclosing step; on a step of the body they pick the run's status.
   * `halt` halts the run whatever encloses the step. `continue` goes on as if the step had given null.
   */
  onError: 'fail' | 'block' | 'halt' | 'continue';
  /** Turns `raw` into `result`. A mock takes the place of the action and of this. */
  shape?: Expr;
  /** Fails a step whose action succeeded, when all the checks hold. Its `outputs` are still kept. */
  failIf?: { checks: Check[]; category: string; message: Expr };
  /** The step's value, where that is not `result` itself. */
  outputs?: Expr;
  /** The fields of the action's `meta` that expressions read. */
  readMeta?: string[];
  /** The id of the check step whose loop repeats this step. That step names itself. */
  corridor?: string;
  action: A;
}

/** An absent operand makes a check false. `test` must give a boolean. */
export type Check =
  | { kind: 'equals'; value: Expr; equals: Expr; allowNull?: boolean }
  | { kind: 'in'; value: Expr; allowed: Expr }
  | { kind: 'uniqueStrings'; value: Expr }
  | { kind: 'permutation'; value: Expr; expected: Expr }
  | { kind: 'test'; test: Expr };

/** Each comment says what the action gives as `raw`. */
export type Action =
  /** The effect's value. `effect.ts` has the arguments of each. With `wakes`, a callback can end its pauses. */
  | { kind: 'effect'; effect: string; args: Expr; repeatSafe?: boolean; wakes?: boolean }
  /** `{outcome, payload, by?, comment?, questions?}` */
  | WaitAction
  /** Null. `duration` is seconds or a duration text, `until` an ISO time or epoch milliseconds. */
  | { kind: 'sleep'; duration?: Expr; until?: Expr }
  /** The value. */
  | { kind: 'value'; value: Expr }
  /** An empty object. */
  | { kind: 'check'; checks: Check[]; onMismatch: 'continue' | 'stop' | Loop }
  /** Null, once a halted run is resumed. */
  | { kind: 'stop'; as: 'halt' | 'fail'; message: Expr }
  /**
   * `last`: the last value that is not null. `byId`: every value. `first`: the value of the first step to complete,
   * by id, with null for the others, which are cancelled. Steps are in dependency order and start in that order.
   */
  | { kind: 'block'; steps: Step[]; maxConcurrent: number; gives: 'last' | 'byId' | 'first' }
  /** The hidden body's values, in item order. */
  | { kind: 'each'; items: Expr; body: Step; maxConcurrent: number; maxFailures: number }
  /** The hidden body's value in the last pass. `until` sees the steps of the pass. */
  | { kind: 'repeat'; body: Step; maxPasses: number; until?: Check[]; every?: Expr }
  /** The hidden body's value in the first arm whose checks hold, else null. */
  | { kind: 'branch'; arms: { when: Check[]; body: Step }[] }
  /** `{runUlid, status, outputs}`. A detached child is not waited for, and gives `{runUlid, status}`. */
  | { kind: 'child'; target: ChildTarget; inputs: Expr; detached?: boolean };

export interface WaitAction {
  kind: 'wait';
  outcomes: string[];
  /** Whether the author listed the outcomes, so that a callback body's `outcome` field picks one. */
  outcomesListed: boolean;
  payloadSchema?: JsonObject | boolean;
  /** A delivery for which this is false is passed over. It reads the payload as `raw`, and nothing else. */
  accepts?: Expr;
  /** The session and the review that a callback wait is about. They are kept in the attempt's input. */
  references?: Expr;
  /** A list of handles. */
  authorizedHandles?: Expr;
  /** Makes it a human gate, which has no callback URL. It gives `{prompt, questions?, ...}` for the console. */
  gate?: Expr;
}

/** Repeats the steps whose `corridor` is the check's id. */
export interface Loop {
  target: string;
  maxPasses: number;
  /** A value outside it stops the step rather than looping. */
  domain: Json[];
}

export interface ChildTarget {
  key: string;
  version?: string;
}

export type ActionOf<Kind extends Action['kind']> = Extract<Action, { kind: Kind }>;

export function childTargetName({ key, version }: ChildTarget): string {
  return version ? `${key}@${version}` : key;
}

/** The id of the step that a compiler made this one for: `approve` for `approve$enabled`. */
export function authoredId(id: string): string {
  return id.replace(/(?<=.)\$.*/, '');
}

export function innerSteps({ action }: Step): Step[] {
  switch (action.kind) {
    case 'block':
      return action.steps;
    case 'each':
    case 'repeat':
      return [action.body];
    case 'branch':
      return action.arms.map((arm) => arm.body);
    case 'check':
    case 'child':
    case 'effect':
    case 'sleep':
    case 'stop':
    case 'value':
    case 'wait':
      return [];
  }
}

/** The expressions whose values the action works on or passes on. */
export function operandsOf({ action }: Step): Expr[] {
  switch (action.kind) {
    case 'effect':
      return [action.args];
    case 'child':
      return [action.inputs];
    case 'each':
      return [action.items];
    case 'value':
      return [action.value];
    case 'block':
    case 'branch':
    case 'check':
    case 'repeat':
    case 'sleep':
    case 'stop':
    case 'wait':
      return [];
  }
}

/** The loop that this step closes. */
export function loopOf({ action }: Step): Loop | undefined {
  return action.kind === 'check' && typeof action.onMismatch === 'object' ? action.onMismatch : undefined;
}

/** Whether its inner steps run once for each item or pass, and so have an index in their paths. */
export function iterates({ action }: Step): boolean {
  return action.kind === 'each' || action.kind === 'repeat';
}

/** The step itself first. */
export function stepsWithin(step: Step): Step[] {
  return [step, ...innerSteps(step).flatMap(stepsWithin)];
}

export function allSteps(plan: Plan): Step[] {
  return [plan.body, ...(plan.finally ? [plan.finally] : [])].flatMap(stepsWithin);
}

/** The steps that the author wrote. */
export function visibleSteps(plan: Plan): Step[] {
  return allSteps(plan).filter(({ hidden }) => !hidden);
}
