import type { Json } from '../../interpreter/json.js';
import { jsonIncludes } from '../../interpreter/json.js';
import type { Loop } from '../../interpreter/plan.js';
import { type Graph, planId, type Scope } from './scope.js';
import { isUpstream, type StepNode } from './step-graph.js';
import type { StepOf } from './step-schema.js';

/**
 * Marks each loop's corridor: the steps on a path from its target to its condition. A step outside that needs a member
 * is made to wait for the condition too, so that it sees the final pass.
 */
export function markCorridors(graph: Graph): void {
  const all = [...graph.nodes.values()];
  for (const source of all) {
    const target = loopTarget(source, graph);
    if (!target) continue;
    const isBetween = (node: StepNode) =>
      node.loopSource !== source && isUpstream(node, source) && isUpstream(target, node);
    const members = [target, ...all.filter(isBetween), source];
    const taken = members.find((member) => member.loopSource);
    if (taken) {
      const message = `The step "${taken.step.key}" is already in the loop of "${taken.loopSource?.step.key}". Loops cannot overlap or nest; move the inner one into a subworkflow.`;
      graph.diagnostics.error([...source.path, 'onFailure', 'to'], 'invalid_loop', message);
      continue;
    }
    for (const member of members) {
      member.loopSource = source;
      checkMember(member, graph);
    }
  }
  for (const node of all) {
    for (const { loopSource } of [...node.needs])
      if (loopSource && loopSource !== node.loopSource) node.needs.add(loopSource);
  }
}

function loopTarget(source: StepNode, { nodes, diagnostics }: Graph): StepNode | undefined {
  const { onFailure } = source.step;
  if (onFailure?.action !== 'loop_back') return undefined;
  const { to } = onFailure;
  const at = [...source.path, 'onFailure', 'to'];
  const target = nodes.get(to);
  if (target && isUpstream(target, source)) return target;
  if (target)
    diagnostics.error(
      at,
      'invalid_loop',
      `"${to}" is not upstream of this condition. Loop back to a step that it needs.`,
    );
  else diagnostics.unknown(at, 'unknown_step', `There is no step "${to}".`, to, nodes.keys());
  return undefined;
}

function checkMember({ step, path }: StepNode, { diagnostics }: Graph): void {
  const refuse = (key: string, fix: string) =>
    diagnostics.error([...path, key], 'invalid_loop', `A step inside a loop cannot have "${key}". ${fix}`);
  if ((step.retry?.maxAttempts ?? 1) > 1) refuse('retry', 'Remove it, or use "autoRetry".');
  if (step.kind !== 'subworkflow') return;
  if (step.forEach) refuse('forEach', 'Call a subworkflow that does the fan-out.');
  if (step.detached) refuse('detached', 'Remove it, or move the step out of the loop.');
}

export function compileLoop({ checks }: StepOf<'condition'>, to: string, maxPasses: number, scope: Scope): Loop {
  const target = scope.graph.nodes.get(to);
  const loop = { target: target ? planId(target.step) : to, maxPasses };
  const [check, second] = checks;
  if (second || check?.kind !== 'value_equals' || !check.domain) {
    const message = 'A loop needs exactly one check: a value_equals with a "domain" that lists every possible value.';
    scope.error(['checks'], 'invalid_loop', message);
    return { ...loop, domain: [] };
  }
  const literalAt = (value: Json, ...path: (string | number)[]): Json => {
    const expr = scope.value(value, ['checks', 0, ...path]);
    if (expr.kind === 'literal') return expr.value;
    scope.error(
      ['checks', 0, ...path],
      'invalid_loop',
      'A loop compares with fixed values. Write a plain literal here.',
    );
    return value;
  };
  const equals = literalAt(check.equals, 'equals');
  const domain = check.domain.map((entry, index) => literalAt(entry, 'domain', index));
  if (!jsonIncludes(domain, equals)) {
    scope.error(['checks', 0, 'domain'], 'invalid_loop', 'The domain does not hold the value of "equals". Add it.');
  }
  return { ...loop, domain };
}
