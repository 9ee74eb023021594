import { fieldProblem } from '../../interpreter/fields.js';
import { readPath } from '../../interpreter/json.js';
import { limits } from '../../interpreter/limits.js';
import type { Plan } from '../../interpreter/plan.js';
import type { Diagnostics } from '../diagnostics.js';
import { checkField } from '../field-descriptor.js';
import type { ParsedSource } from '../source.js';
import { warnOfCutText } from './cut-text.js';
import { markCorridors } from './loop.js';
import { stopOnRejection } from './rejection.js';
import { type GraphWorkflow, graphSchema } from './schema.js';
import { type Graph, Scope } from './scope.js';
import { compileStep } from './step.js';
import { linkSteps, sortSteps } from './step-graph.js';
import { switchable } from './wait-step.js';

export function compileGraph(source: ParsedSource, diagnostics: Diagnostics): Plan | undefined {
  const { data } = source;
  if (!('workflow' in data) && 'actions' in data) {
    diagnostics.error(
      [],
      'wrong_type',
      'This is the manifest of a user tool, not a workflow. Name it NAME.tool.yaml, and use `holdfast import`.',
    );
    return undefined;
  }
  const listed = readPath(data, ['workflow', 'steps']);
  if (Array.isArray(listed) && listed.length > limits.definitionSteps) {
    const message = `The definition has ${listed.length} steps; the limit is ${limits.definitionSteps}. Move some into subworkflows.`;
    diagnostics.error(['workflow', 'steps'], 'too_large', message);
    return undefined;
  }
  const workflow = diagnostics.parse(graphSchema, data)?.workflow;
  const nodes = workflow && linkSteps(workflow.steps, diagnostics);
  if (!workflow || !nodes) return undefined;
  checkHeader(workflow, diagnostics);
  const graph: Graph = { workflow, nodes, diagnostics, copyBudget: limits.definitionBytes };
  markCorridors(graph);
  const order = sortSteps(
    nodes,
    diagnostics,
    'A step that needs part of a loop waits for the whole loop; put the loops in sequence.',
  );
  if (!order) return undefined;
  const compiled = order.map((node) => {
    warnOfCutText(source, node.path, diagnostics);
    const scope = new Scope(graph, node);
    return { node, scope, step: compileStep(node, scope) };
  });
  stopOnRejection(compiled, diagnostics);
  const steps = compiled.map(({ node, scope, step }) =>
    node.step.kind === 'human_gate' ? switchable(step, node.step, scope) : step,
  );
  const { key, name, version, description, inputs, maxConcurrent } = workflow;
  return {
    format: 1,
    key,
    name,
    version,
    description,
    inputs,
    body: {
      id: '$body',
      name,
      place: diagnostics.place(['workflow', 'steps']),
      hidden: true,
      onError: 'fail',
      action: { kind: 'block', steps, maxConcurrent, gives: 'last' },
    },
    output: compileOutput(new Scope(graph)),
  };
}

function checkHeader(workflow: GraphWorkflow, diagnostics: Diagnostics): void {
  for (const side of ['inputs', 'outputs'] as const) {
    for (const [name, field] of Object.entries(workflow[side]))
      checkField(field, ['workflow', side, name], diagnostics);
  }
  const { pack, source } = workflow;
  if (pack && source && !source.capabilityKey.startsWith(`${pack}.`)) {
    const message = `The capability is outside the pack "${pack}". Start its key with "${pack}.".`;
    diagnostics.warning(['workflow', 'source', 'capabilityKey'], 'foreign_capability', message);
  }
}

function compileOutput(scope: Scope): Plan['output'] {
  const { outputs, outputMappings } = scope.graph.workflow;
  const declared = Object.keys(outputs);
  for (const name of Object.keys(outputMappings).filter((mapped) => !Object.hasOwn(outputs, mapped))) {
    const problem = `"${name}" is not among the declared outputs. Declare it, with its type, under "outputs".`;
    if (declared.length === 0) scope.error(['outputMappings', name], 'unknown_output', problem);
    else scope.diagnostics.unknown(scope.at('outputMappings', name), 'unknown_output', problem, name, declared);
  }
  const fields = Object.entries(outputs).map(([name, field]) => {
    const value = scope.value(readPath(outputMappings, [name]), ['outputMappings', name]);
    if (!value && field.required && field.default === undefined) {
      scope.error(
        ['outputs', name],
        'unmapped_output',
        `Nothing gives the required output "${name}". Add it to "outputMappings".`,
      );
    }
    const problem =
      value?.kind === 'literal' && value.value !== null
        ? fieldProblem(field, value.value)
        : value?.kind === 'text' &&
          field.type !== 'string' &&
          `must be of type ${field.type}, but anything around a reference makes it text`;
    if (problem) scope.error(['outputMappings', name], 'wrong_type', `The output "${name}" ${problem}.`);
    return [name, { ...field, value }] as const;
  });
  return { kind: 'fields', fields: Object.fromEntries(fields) };
}
