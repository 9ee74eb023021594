import { z } from 'zod';
import { isJsonObject, type Json, type JsonObject, preview, readPath } from '../../interpreter/json.js';
import { limits } from '../../interpreter/limits.js';
import { type DataPath, type Diagnostics, didYouMean } from '../diagnostics.js';
import { options, type StepFields, type StepType, stepSchemas } from './schema.js';

/** A point in the file, which decides what an expression there can read. */
export interface Position {
  section: 'steps' | 'finally';
  /** Steps are numbered from 1 in file order, each before the steps inside it. */
  order: number;
  /** Outermost first. `list` tells the arms of a branch apart. */
  enclosing: { step: OutlineStep; list: number }[];
}

export type OutlineStep<Type extends StepType = StepType> = {
  [T in Type]: Position & {
    type: T;
    fields: StepFields<T>;
    id: string;
    path: DataPath;
    /** The steps inside: one list for each arm of a branch, and one for any other step that holds steps. */
    lists: OutlineStep[][];
    /** The number of the last step inside this one. */
    lastOrder: number;
  };
}[Type];

/** Every step with its id and position. It comes first, since `callbacks` can name a step further down. */
export interface Outline {
  steps: OutlineStep[];
  finally: OutlineStep[];
  byId: Map<string, OutlineStep>;
}

const schemas = stepSchemas(z.unknown());
const stepTypes = Object.keys(schemas) as StepType[];
const fieldNames = new Set(Object.values(schemas).flatMap((schema) => Object.keys(schema.shape)));

const optionHints: Record<string, string> = {
  timeout: 'It does no work that could take too long.',
  retry: 'A second attempt would end as the first did.',
  idempotent: 'After a crash it is always safe to pick up again.',
  on_error: 'Its purpose is to stop.',
};

/** The outline is complete only if it reports no error. */
export function readOutline(data: JsonObject, diagnostics: Diagnostics): Outline {
  const byId = new Map<string, OutlineStep>();
  let count = 0;

  function readList(path: DataPath, within: Omit<Position, 'order'>): OutlineStep[] {
    const items = readPath(data, path);
    return Array.isArray(items) ? items.flatMap((item, index) => readStep(item, [...path, index], within) ?? []) : [];
  }

  function readStep(item: Json, path: DataPath, within: Omit<Position, 'order'>): OutlineStep | undefined {
    const order = ++count;
    if (order === limits.definitionSteps + 1) {
      const message = `The pipeline has more than the limit of ${limits.definitionSteps} steps. Move some to another one, and call it.`;
      diagnostics.error(path, 'too_large', message);
    }
    if (order > limits.definitionSteps) return undefined;
    if (!isJsonObject(item)) {
      diagnostics.error(path, 'wrong_type', `A step must be a map such as {shell: ls}, but is ${preview(item)}.`);
      return undefined;
    }
    const type = typeOf(item, path, diagnostics);
    if (!type) return undefined;
    const id = typeof item.id === 'string' ? item.id : `step_${order}`;
    const fields = fieldsOf(item, type, path, diagnostics);
    if (within.section === 'finally' && (type === 'halt' || item.on_error === 'halt')) {
      const message = 'A run cannot halt in "finally", since it has ended by then. Fail instead, or move the step up.';
      diagnostics.error([...path, type === 'halt' ? 'halt' : 'on_error'], 'option_not_applicable', message, 'key');
    }
    const step = { ...within, order, lastOrder: order, type, fields, id, path, lists: [] } as OutlineStep;
    const namesake = byId.get(id);
    if (namesake) {
      const message = `This step and the one at line ${diagnostics.place(namesake.path).line} are both named "${id}". Give each its own id.`;
      diagnostics.error([...path, 'id'], 'duplicate_id', message);
    } else byId.set(id, step);
    step.lists = innerLists(item, type).map((inner, list) =>
      readList([...path, ...inner], { section: within.section, enclosing: [...within.enclosing, { step, list }] }),
    );
    step.lastOrder = count;
    return step;
  }

  const readSection = (section: Position['section']) => readList([section], { section, enclosing: [] });
  return { steps: readSection('steps'), finally: readSection('finally'), byId };
}

function innerLists(item: JsonObject, type: StepType): DataPath[] {
  if (type === 'each' || type === 'repeat') return [['steps']];
  if (type === 'parallel') return [['parallel']];
  return Array.isArray(item.branch) ? item.branch.map((_, arm) => ['branch', arm, 'steps']) : [];
}

function typeOf(item: JsonObject, path: DataPath, diagnostics: Diagnostics): StepType | undefined {
  const keys = Object.keys(item);
  const [type, second] = keys.filter((key): key is StepType => Object.hasOwn(schemas, key));
  if (type && !second) return type;
  const stray = keys.find((key) => !fieldNames.has(key));
  if (second) {
    const message = `A step has one type, but this one has both "${type}" and "${second}". Start a new step with "- ".`;
    diagnostics.error([...path, second], 'conflicting_keys', message, 'key');
  } else if (stray === undefined) {
    diagnostics.error(path, 'missing_key', `The step has no type. Add one of: ${stepTypes.join(', ')}.`);
  } else {
    const message = `The step has no type, and "${stray}" is not one. ${didYouMean(stray, stepTypes)}`;
    diagnostics.error([...path, stray], 'unknown_key', message, 'key');
  }
  return undefined;
}

function fieldsOf(item: JsonObject, type: StepType, path: DataPath, diagnostics: Diagnostics): unknown {
  const misplaced = Object.keys(options).filter((key) => key in item && !(key in schemas[type].shape));
  for (const key of misplaced) {
    const message = `"${key}" cannot apply to a step of the type "${type}". ${optionHints[key]} Remove it.`;
    diagnostics.error([...path, key], 'option_not_applicable', message, 'key');
  }
  const rest = Object.fromEntries(Object.entries(item).filter(([key]) => !misplaced.includes(key)));
  return diagnostics.parse<unknown>(schemas[type], rest, path);
}
