import { didYouMean } from '../definitions/diagnostics.js';
import { isJsonObject, type Json, preview, readPath } from '../interpreter/json.js';
import type { Finding } from './preflight.js';

const lettersOf = (name: string) => name.toLowerCase().replace(/[_-]/g, '');

/** Holds what a step gives against the tool's schema. `injected` are the names that are sent beside its inputs. */
export function inputsFinding(tool: string, schema: Json, inputs: string[], injected: string[]): Finding | undefined {
  const [properties, required] = [readPath(schema, ['properties']), readPath(schema, ['required'])];
  const declared = isJsonObject(properties) ? Object.keys(properties) : [];
  const takesOthers = declared.length === 0 || readPath(schema, ['additionalProperties']);
  const strays = inputs.filter((name) => !declared.includes(name));

  // Most servers drop an input that they do not know, and `dry_run` for `dryRun` then writes in earnest.
  for (const stray of strays) {
    const meant = declared.find((name) => lettersOf(name) === lettersOf(stray) && !inputs.includes(name));
    const message = `The tool "${tool}" spells the input "${stray}" as "${meant}".`;
    if (meant) return { code: 'tool_input_unknown', message };
  }
  const sent: Json[] = [...inputs, ...injected];
  const missing = Array.isArray(required) ? required.filter((name) => !sent.includes(name)) : [];
  if (missing.length > 0) {
    const message = `The tool "${tool}" requires ${missing.map(preview).join(', ')}, which the step does not give.`;
    return { code: 'tool_input_missing', message, tolerable: true };
  }
  const [stray] = strays;
  if (stray === undefined || takesOthers) return undefined;
  const message = `The tool "${tool}" lists no input "${stray}", and may pass it over. ${didYouMean(stray, declared)}`;
  return { code: 'tool_input_unknown', message, tolerable: true };
}
