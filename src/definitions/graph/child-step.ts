import type { Expr } from '../../interpreter/expression.js';
import type { Step } from '../../interpreter/plan.js';
import { objectExpr } from '../template.js';
import { pathExpr, type Scope, unresolved } from './scope.js';
import type { StepBody } from './step-body.js';
import type { StepOf } from './step-schema.js';

const raw = (...path: string[]) => pathExpr({ root: 'raw' }, ...path);

export function compileSubworkflow(step: StepOf<'subworkflow'>, scope: Scope): StepBody {
  const { workflow: target, forEach, detached } = step;
  const bound = Object.fromEntries(
    Object.entries(step.inputs).map(([name, value]) => [name, scope.value(value, ['inputs', name])]),
  );
  if (!forEach) {
    return {
      action: { kind: 'child', target, inputs: objectExpr(bound), detached },
      shape: objectExpr({ child: raw() }),
    };
  }
  const { itemName, maxConcurrent } = forEach;
  if (detached) scope.error(['detached'], 'conflicting_keys', 'A forEach waits for its children. Remove "detached".');
  if (Object.hasOwn(bound, itemName)) {
    scope.error(
      ['inputs', itemName],
      'conflicting_keys',
      `forEach passes each item as "${itemName}". Remove it from "inputs".`,
    );
  }
  const items = scope.value(forEach.items, ['forEach', 'items']);
  if (!mayBeList(items, scope)) {
    scope.error(
      ['forEach', 'items'],
      'wrong_type',
      'This is not a list. Refer to an input of type array, or to an upstream output.',
    );
  }
  const iteration = (field: string) => pathExpr({ root: 'iteration', id: step.key }, field);
  const body: Step = {
    id: `${step.key}$item`,
    name: step.name,
    place: scope.diagnostics.place(scope.at()),
    hidden: true,
    onError: 'fail',
    action: { kind: 'child', target, inputs: objectExpr({ ...bound, [itemName]: iteration('item') }) },
    shape: objectExpr({
      index: iteration('index'),
      item: iteration('item'),
      runUlid: raw('runUlid'),
      status: raw('status'),
      outputs: raw('outputs'),
    }),
  };
  return {
    action: { kind: 'each', items, body, maxConcurrent, maxFailures: 0 },
    shape: objectExpr({ children: raw() }),
  };
}

function mayBeList(items: Expr, scope: Scope): boolean {
  if (items === unresolved) return true;
  if (items.kind !== 'path') return false;
  if (items.source.root !== 'inputs') return items.source.root === 'step';
  return items.path.length > 1 || scope.graph.workflow.inputs[String(items.path[0])]?.type === 'array';
}
