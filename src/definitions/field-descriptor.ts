import { fieldProblem } from '../interpreter/fields.js';
import type { Json } from '../interpreter/json.js';
import type { Field } from '../interpreter/plan.js';
import type { DataPath, Diagnostics } from './diagnostics.js';

/** Reports a `default` or an `enum` entry that does not fit the field that declares it. */
export function checkField(field: Field, path: DataPath, diagnostics: Diagnostics): void {
  const check = (against: Field, value: Json, at: DataPath, subject: string) => {
    const problem = fieldProblem(against, value);
    if (!problem) return;
    const wantsText = (against.itemType ?? against.type) === 'string';
    const fix = wantsText ? 'Quote text that looks like a number or a boolean.' : 'Change it, or the type.';
    diagnostics.error(at, 'invalid_default', `${subject} ${problem}. ${fix}`);
  };
  for (const [index, entry] of (field.enum ?? []).entries()) {
    check({ ...field, enum: undefined }, entry, [...path, 'enum', index], 'An enum entry');
  }
  if (field.default !== undefined && field.default !== null) {
    check(field, field.default, [...path, 'default'], 'The default');
  }
}
