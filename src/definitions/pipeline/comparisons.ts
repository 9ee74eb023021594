import { fieldProblem } from '../../interpreter/fields.js';
import { type Json, preview } from '../../interpreter/json.js';
import type { Field } from '../../interpreter/plan.js';
import type { CelReference } from '../cel-expression.js';
import { type Names, resultForm, stepBehind } from './names.js';
import type { OutlineStep } from './outline.js';

type Range = Pick<Field, 'type' | 'enum'>;

const text: Range = { type: 'string' };
const number: Range = { type: 'number' };
const oneOf = (...values: string[]): Range => ({ type: 'string', enum: values });

const metaRanges: Record<string, Range> = {
  status: oneOf('completed', 'failed', 'skipped', 'cancelled'),
  attempt: number,
  exit_code: number,
  stderr: text,
};

/** A misspelt outcome or a number in place of text is merely unequal, so the step that it guards would be passed over. */
export function futileComparison({ path, comparedWith }: CelReference, names: Names): string | undefined {
  const range = comparedWith.length > 0 && rangeOf(path, names);
  if (!range) return undefined;
  const stray = comparedWith.find((value) => fieldProblem({ ...range, required: false }, value));
  return stray === undefined ? undefined : `${path.join('.')} is never ${preview(stray)}. ${advice(range, stray)}`;
}

function advice({ type, enum: values }: Range, stray: Json): string {
  if (values) return `It is one of ${values.map(preview).join(', ')}.`;
  if (type === 'string') return `It is text: compare it with ${preview(String(stray))}.`;
  return `It is of type ${type === 'array' ? 'list' : type}${typeof stray === 'string' ? ', and quotes make text' : ''}.`;
}

function rangeOf([root, name = '', ...rest]: string[], { outline, params }: Names): Range | undefined {
  const step = outline.byId.get(name);
  if (root === 'steps') return step && resultRange(step, rest);
  if (root === 'meta') return rest.length === 1 ? metaRanges[rest.join()] : undefined;
  if (root === 'params') return rest.length === 0 ? params[name] : undefined;
  if (root === 'run') return name === 'status' ? oneOf('completed', 'failed', 'cancelled') : undefined;
  return root === 'index' ? number : undefined;
}

function resultRange(outer: OutlineStep, path: string[]): Range | undefined {
  const { step, field } = stepBehind(outer, path);
  const form = resultForm(step);
  if (field === undefined) return form && { type: 'type' in form ? form.type : 'object' };
  if (step.type === 'wait' && field === 'outcome') return oneOf(...(step.fields.wait?.outcomes ?? ['ok']));
  return step.type === 'http' && field === 'status' ? number : undefined;
}
