import { messageOf } from '../interpreter/failure.js';
import { asText, type JsonObject, readPath } from '../interpreter/json.js';
import type { Plan } from '../interpreter/plan.js';
import { type Diagnostic, Diagnostics } from './diagnostics.js';
import { compileGraph } from './graph/compile.js';
import { compilePipeline } from './pipeline/compile.js';
import { contentHash, type ParsedSource, parseSource, type SourceInput } from './source.js';

export type Compiled =
  | {
      valid: true;
      format: 'graph' | 'pipeline';
      plan: Plan;
      definition: JsonObject;
      contentHash: string;
      packKey?: string;
      capabilityKey?: string;
      diagnostics: Diagnostic[];
    }
  /** `key` is the name that a faulty definition gives itself, where it can be read. */
  | { valid: false; key?: string; diagnostics: Diagnostic[] };

/** Each reports to the diagnostics. The plan that it gives is used only if none of them is an error. */
const compilers = { graph: compileGraph, pipeline: compilePipeline };

/** Never throws: whatever the input, the answer is a plan or diagnostics. */
export function compileDefinition(input: SourceInput): Compiled {
  try {
    const parsed = parseSource(input);
    return 'source' in parsed ? compileSource(parsed.source) : { valid: false, diagnostics: parsed.diagnostics };
  } catch (thrown) {
    const message = `Holdfast could not compile this definition: ${messageOf(thrown)}. This is a bug; please report it.`;
    const place = { path: '', line: 1, column: 1 };
    return { valid: false, diagnostics: [{ severity: 'error', code: 'internal_error', message, ...place }] };
  }
}

function compileSource(source: ParsedSource): Compiled {
  const { data } = source;
  const format = 'workflow' in data || 'schemaVersion' in data ? 'graph' : 'pipeline';
  const diagnostics = new Diagnostics(source);
  const plan = compilers[format](source, diagnostics);
  const textAt = (...path: string[]) => asText(readPath(data, path)) || undefined;
  if (!plan || diagnostics.hasErrors) {
    const key = format === 'graph' ? textAt('workflow', 'key') : textAt('name');
    return { valid: false, key, diagnostics: diagnostics.list };
  }
  return {
    valid: true,
    format,
    plan,
    definition: data,
    contentHash: contentHash(data),
    packKey: textAt('workflow', 'pack'),
    capabilityKey: textAt('workflow', 'source', 'capabilityKey'),
    diagnostics: diagnostics.list,
  };
}
