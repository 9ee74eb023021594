import { z } from 'zod';
import { allSteps, type Field, type FieldType, type Plan } from '../../interpreter/plan.js';
import type { Diagnostics } from '../diagnostics.js';
import { checkField } from '../field-descriptor.js';
import type { ParsedSource } from '../source.js';
import { type Compilation, Expressions } from './expressions.js';
import { refuseMisreadings } from './misreadings.js';
import { ownMeta } from './names.js';
import { type Position, readOutline } from './outline.js';
import { type Param, pipelineSchema } from './schema.js';
import { sequence } from './steps.js';
import { handledWaits } from './waiting-steps.js';

const rootSchema = pipelineSchema(z.unknown());

/** The plan is usable only if no error was reported. A defaulted name is written into `data`, to be hashed with it. */
export function compilePipeline(source: ParsedSource, diagnostics: Diagnostics): Plan | undefined {
  const { data, defaultName } = source;
  if (data.name === undefined && defaultName !== undefined && rootSchema.shape.name.safeParse(defaultName).success) {
    data.name = defaultName;
  }
  const root = diagnostics.parse(rootSchema, data);
  if (data.name === undefined) {
    const cause = defaultName === undefined ? 'It is not read from a file' : `"${defaultName}" cannot be its name`;
    diagnostics.error([], 'missing_key', `The pipeline needs a "name". ${cause}, so add one.`);
  }
  const outline = readOutline(data, diagnostics);
  if (!root?.name || diagnostics.hasErrors) return undefined;

  refuseMisreadings(source, outline, diagnostics);
  const params = Object.fromEntries(Object.entries(root.params ?? {}).map(([name, param]) => [name, fieldOf(param)]));
  for (const [name, field] of Object.entries(params)) checkField(field, ['params', name], diagnostics);
  const compilation: Compilation = { outline, params, diagnostics, uses: [], faults: 0 };
  const plan: Plan = {
    format: 1,
    key: root.name,
    name: root.name,
    version: root.version ?? '0.0.0',
    ...(root.description !== undefined && { description: root.description }),
    inputs: params,
    body: sequence('$body', outline.steps, diagnostics.place(['steps']), compilation),
  };
  if (outline.finally.length > 0) {
    plan.finally = sequence('$finally', outline.finally, diagnostics.place(['finally']), compilation);
  }
  if (root.result !== undefined) {
    const end: Position = { section: 'steps', order: (outline.steps.at(-1)?.lastOrder ?? 0) + 0.5, enclosing: [] };
    plan.output = { kind: 'value', value: new Expressions(compilation, end).value(root.result, ['result']) };
  }
  if (compilation.uses.some(({ path: [name, field = 'dir'] }) => name === 'run' && field === 'dir')) {
    plan.usesScratchDir = true;
  }
  const handled = handledWaits(compilation);
  const metaReads = metaReadsOf(compilation);
  for (const step of allSteps(plan)) {
    if (handled.has(step.id)) delete step.failIf;
    const read = metaReads.get(step.id);
    if (read) step.readMeta = [...read];
  }
  warnOfOptionalParams(compilation);
  return plan;
}

/** By step id, the fields of its action's `meta` that expressions read. */
function metaReadsOf({ uses, outline }: Compilation): Map<string, Set<string>> {
  const reads = new Map<string, Set<string>>();
  for (const { path } of uses) {
    const [root, id = '', field] = path;
    const step = root === 'meta' && outline.byId.get(id);
    const fields = step ? ownMeta(step).filter((name) => name === (field ?? name)) : [];
    for (const name of fields) reads.getOrInsert(id, new Set()).add(name);
  }
  return reads;
}

function fieldOf({ type, required = false, ...rest }: Param): Field {
  const [own, item] = type.split(/[<>]/).map((name) => (name === 'list' ? 'array' : name) as FieldType);
  return { type: own as FieldType, ...(item && { itemType: item }), required, ...rest };
}

/** An omitted param is missing rather than null, so a pipeline that never allows for that fails without it. */
function warnOfOptionalParams({ params, uses, diagnostics }: Compilation): void {
  const reads = uses.filter(({ path }) => path[0] === 'params');
  const settled = new Set(reads.filter(({ guarded }) => guarded).map(({ path }) => path[1]));
  for (const { path, place } of reads) {
    const name = path[1];
    const field = name === undefined || settled.has(name) ? undefined : params[name];
    if (!field || field.required || (field.default ?? null) !== null) continue;
    settled.add(name);
    const message = `This fails when the optional param "${name}" is left out. Make it required, give it a default, or read it with has(params.${name}) or params.?${name}.orValue(...).`;
    diagnostics.warning(place, 'optional_param', message);
  }
}
