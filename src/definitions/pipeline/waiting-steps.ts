import { type Expr, literal } from '../../interpreter/expression.js';
import type { Step } from '../../interpreter/plan.js';
import { objectExpr, textExpr } from '../template.js';
import { checkSchema } from './effect-steps.js';
import { type Compilation, Expressions } from './expressions.js';
import { read, stepBehind } from './names.js';
import type { OutlineStep } from './outline.js';

export type Behaviour = Pick<Step, 'action' | 'shape' | 'failIf'>;

const raw = (...path: string[]) => read({ root: 'raw' }, path, null);

export function waitBehaviour(step: OutlineStep<'wait'>, compilation: Compilation): Behaviour {
  const { outcomes: listed, schema, when } = step.fields.wait ?? {};
  const at = (name: string) => [...step.path, 'wait', name];
  checkSchema(schema, at('schema'), compilation.diagnostics);
  const outcomes = [...new Set(listed ?? ['ok'])];
  const [expected, ...others] = outcomes;
  const outcome = read({ root: 'result' }, ['outcome']);
  const failIf: Step['failIf'] = {
    checks: [{ kind: 'in', value: outcome, allowed: literal(others) }],
    category: 'unexpected_outcome',
    message: textExpr([
      'The wait ended with the outcome "',
      outcome,
      `", not "${expected}". To go on instead, test steps.${step.id}.outcome in a later condition.`,
    ]),
  };
  return {
    action: {
      kind: 'wait',
      outcomes,
      outcomesListed: listed !== undefined,
      ...(schema && { payloadSchema: schema }),
      ...(when !== undefined && { accepts: new Expressions(compilation, step).payloadTest(when, at('when')) }),
    },
    shape: objectExpr({ outcome: raw('outcome'), payload: raw('payload') }),
    ...(others.length > 0 && { failIf }),
  };
}

/** The waits whose outcome a condition tests. One in `finally` cannot handle the outcome of a wait before it. */
export function handledWaits({ uses, outline }: Compilation): Set<string> {
  const handled = uses.flatMap(({ path: [root, id = '', ...rest], at, inCondition }) => {
    const named = inCondition && root === 'steps' && outline.byId.get(id);
    if (!named || named.section !== at.section) return [];
    const { step, field } = stepBehind(named, rest);
    return step.type === 'wait' && field === 'outcome' ? [step.id] : [];
  });
  return new Set(handled);
}

const rejection: Expr = {
  kind: 'cel',
  text: '("Rejected by " + string(by) + ". " + string(comment)).trim()',
  variables: { by: read({ root: 'raw' }, ['by'], 'an operator'), comment: raw('comment') },
};

export function approveBehaviour(step: OutlineStep<'approve'>, compilation: Compilation): Behaviour {
  const { approve, questions } = step.fields;
  const expressions = new Expressions(compilation, step);
  const asks = questions !== undefined;
  return {
    action: {
      kind: 'wait',
      outcomes: [asks ? 'answered' : 'approved', 'rejected'],
      outcomesListed: true,
      gate: objectExpr({
        prompt: expressions.text(approve, [...step.path, 'approve']),
        questions: asks ? expressions.collection(questions, [...step.path, 'questions'], 'list') : undefined,
      }),
    },
    shape: objectExpr({
      by: raw('by'),
      comment: raw('comment'),
      answers: read({ root: 'raw' }, ['payload', 'answers'], {}),
    }),
    failIf: {
      checks: [{ kind: 'equals', value: read({ root: 'raw' }, ['outcome']), equals: literal('rejected') }],
      category: 'gate_rejected',
      message: rejection,
    },
  };
}
