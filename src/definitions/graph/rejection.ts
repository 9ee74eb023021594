import { type Expr, literal, nodesOf } from '../../interpreter/expression.js';
import type { Check, Step } from '../../interpreter/plan.js';
import type { Diagnostics } from '../diagnostics.js';
import { pathExpr, planId } from './scope.js';
import type { StepNode } from './step-graph.js';
import { narrow } from './step-outputs.js';

export interface CompiledStep {
  node: StepNode;
  step: Step;
}

const outcomePath = ['input', 'outcome'];
const union = (masks: bigint[]) => masks.reduce((all, mask) => all | mask, 0n);

/**
 * Decides which gates stop the run when they are rejected. One with no `onFailure` lets it go on only when a later
 * check tests its outcome, or when it is the last step. `steps` are in the order that they run.
 */
export function stopOnRejection(steps: CompiledStep[], diagnostics: Diagnostics): void {
  if (!steps.some(({ node }) => node.step.kind === 'human_gate')) return;
  const gatesTestedBy = outcomeTracer(steps);
  const tests = steps.map(({ step: { when = [], action } }) => {
    const checked = action.kind === 'check' ? gatesTestedBy(action.checks) : 0n;
    const stops = action.kind === 'check' && action.onMismatch !== 'continue';
    return { guard: gatesTestedBy(when), checked, barrier: stops ? checked : 0n };
  });
  const tested = union(tests.map(({ guard, checked }) => guard | checked));
  const barriers = new Map<StepNode, bigint>();
  const lenientGates: StepNode[] = [];
  let lenient = 0n;
  for (const [index, { node, step }] of steps.entries()) {
    const { guard = 0n, barrier = 0n } = tests[index] ?? {};
    const upstreamBarriers = union([...node.needs].map((needed) => barriers.get(needed) ?? 0n));
    barriers.set(node, upstreamBarriers | barrier);
    const unguarded = lenient & ~(guard | upstreamBarriers);
    if (unguarded && ['effect', 'child', 'each'].includes(step.action.kind)) {
      const gate = lenientGates.findLast(({ bit }) => bit & unguarded)?.step.key;
      const message = `This step runs even when the gate "${gate}" is rejected. Test that gate's outcome in "when", or give the gate "onFailure: { action: block }".`;
      diagnostics.warning(node.path, 'unguarded_effect', message);
    }
    if (node.step.kind !== 'human_gate') continue;
    if (node.step.onFailure || !(tested & node.bit || index === steps.length - 1)) step.failIf = rejected(step.name);
    else if (step.action.kind === 'wait' && step.action.outcomes.includes('rejected')) {
      lenientGates.push(node);
      lenient |= node.bit;
    }
  }
}

function rejected(gateName: string): Step['failIf'] {
  return {
    checks: [{ kind: 'equals', value: pathExpr({ root: 'result' }, ...outcomePath), equals: literal('rejected') }],
    category: 'gate_rejected',
    message: literal(`"${gateName}" was rejected.`),
  };
}

/** Gives the gates whose outcome some checks read, directly or through the outputs of steps in between. */
function outcomeTracer(steps: CompiledStep[]): (checks: Check[]) => bigint {
  const carriers = new Map<string, (path: (string | number)[]) => bigint>();
  const pathsIn = (expr: Expr | undefined) => (expr ? nodesOf(expr) : []).filter((part) => part.kind === 'path');
  const gatesIn = (expr: Expr) =>
    union(pathsIn(expr).map(({ source, path }) => (source.root === 'step' && carriers.get(source.id)?.(path)) || 0n));
  const selectsOutcome = (expr: Expr | undefined) =>
    pathsIn(expr).some(
      ({ source, path }) => source.root === 'result' && path.every((name, depth) => name === outcomePath[depth]),
    );

  for (const { node, step } of steps) {
    const { outputs = pathExpr({ root: 'result' }) } = step;
    const fields = Object.entries(outputs.kind === 'object' ? outputs.fields : {});
    const relayed = new Map(fields.map(([name, field]) => [name, gatesIn(field)]));
    const relayedByAny = union([...relayed.values()]);
    carriers.set(planId(node.step), (path) => {
      const own = node.step.kind === 'human_gate' && selectsOutcome(narrow(outputs, path)) ? node.bit : 0n;
      return own | (path.length === 0 ? relayedByAny : (relayed.get(String(path[0])) ?? 0n));
    });
  }
  return (checks) =>
    union(
      checks.flatMap((check) =>
        Object.values(check).map((operand) => (typeof operand === 'object' ? gatesIn(operand) : 0n)),
      ),
    );
}
