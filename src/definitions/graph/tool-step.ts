import { z } from 'zod';
import { type Expr, literal, nodesOf } from '../../interpreter/expression.js';
import { schemaProblem, valueProblem } from '../../interpreter/json-schema.js';
import { anyJson, envSchema, httpArgs, httpSchema, textMapExpr } from '../effect-fields.js';
import { shellText } from '../shell-text.js';
import { objectExpr } from '../template.js';
import { isUserTool } from './envelope.js';
import { exactReference, seconds, text } from './scalar-schemas.js';
import { pathExpr, type Scope, unresolved } from './scope.js';
import type { StepBody } from './step-body.js';
import type { StepOf } from './step-schema.js';
import { compileSeconds, timeoutOr } from './timing.js';

type ToolStep = StepOf<'tool'>;

const defaultTimeout = literal(300);

const builtInActions = new Map([
  ['command', ['run']],
  ['http', ['request']],
  ['pm_generate_ulid', ['call']],
  ['pm_workflow', ['help', 'list', 'get', 'validate', 'get_run', 'list_runs', 'events']],
  ['pm_session', ['list', 'get', 'config', 'abort']],
]);

const commandSchema = z.strictObject({
  command: text,
  cwd: text.optional(),
  sourceSessionUlid: text.optional(),
  timeoutSeconds: seconds.optional(),
  env: z.union([envSchema, exactReference('a map')]).optional(),
  stdin: anyJson.optional(),
  okCodes: z.union([z.array(z.int().min(0).max(255)), exactReference('a list of exit codes')]).optional(),
});

const run = (field: string) => pathExpr({ root: 'run' }, field);
const injectedFields = objectExpr({
  taskKey: run('taskKey'),
  projectKey: run('projectKey'),
  contextRef: run('contextRef'),
  runUlid: run('id'),
  actor: run('actor'),
  actorHandle: run('actor'),
  clientRequestId: pathExpr({ root: 'self' }, 'idempotencyKey'),
});

function effect(name: string, args: Expr, timeout?: Expr): StepBody {
  return { action: { kind: 'effect', effect: name, args }, timeout: timeoutOr(timeout, defaultTimeout) };
}

export function compileTool(step: ToolStep, outputs: Expr | undefined, scope: Scope): StepBody {
  if (isUserTool(step)) return effect('userTool', userToolArgs(step, scope));
  const { id, action } = step.tool;
  if (step.cwd !== undefined) {
    const fix = id === 'command' ? 'Move it into "inputs".' : 'Remove it.';
    scope.error(['cwd'], 'unknown_key', `Only a user tool takes "cwd" on the step. ${fix}`);
  }
  const actions = builtInActions.get(id);
  if (actions && !actions.includes(action)) {
    const problem = `A step cannot call the action "${action}" of ${id}.`;
    scope.diagnostics.unknown(scope.at('tool', 'action'), 'unknown_action', problem, action, actions);
  }
  if (id === 'pm_user_tool') {
    scope.error(['tool', 'id'], 'invalid_value', 'pm_user_tool is not a step. Pin the user tool itself in "tool".');
  }
  if (id === 'command') return compileCommand(step, outputs, scope);
  if (id === 'http') {
    const fields = scope.diagnostics.parse(httpSchema, step.inputs, scope.at('inputs'));
    return effect('http', fields ? httpArgs(fields, scope.at('inputs'), scope.effect, scope.diagnostics) : unresolved);
  }
  const sendsInputsAlone = action === 'call';
  return effect(
    'tool',
    objectExpr({
      id: literal(id),
      action: sendsInputsAlone ? undefined : literal(action),
      inputs: scope.value(step.inputs, ['inputs'], scope.effect),
      defaults: sendsInputsAlone ? undefined : injectedFields,
    }),
  );
}

function compileCommand(step: ToolStep, outputs: Expr | undefined, scope: Scope): StepBody {
  const { diagnostics } = scope;
  const inputs = diagnostics.parse(commandSchema, step.inputs, scope.at('inputs'));
  if (!inputs) return effect('command', unresolved);
  if (inputs.timeoutSeconds !== undefined && step.timeoutSeconds !== undefined) {
    scope.error(['timeoutSeconds'], 'conflicting_keys', '"timeoutSeconds" is on the step and in its inputs. Keep one.');
  }
  const shell = shellText(scope.shell(inputs.command, scope.at('inputs', 'command')));
  if ('problem' in shell) scope.error(['inputs', 'command'], 'unsafe_shell_value', shell.problem);
  diagnostics.requireTextAsTyped(scope.at('inputs', 'stdin'), inputs.stdin);
  const field = (key: 'cwd' | 'sourceSessionUlid' | 'stdin' | 'okCodes') =>
    scope.value(inputs[key], ['inputs', key], scope.effect);
  const args = objectExpr({
    ...('problem' in shell ? {} : shell),
    env:
      inputs.env === undefined
        ? undefined
        : textMapExpr(inputs.env, scope.at('inputs', 'env'), scope.effect, diagnostics),
    cwd: field('cwd'),
    sourceSessionUlid: field('sourceSessionUlid'),
    stdin: field('stdin'),
    okCodes: field('okCodes'),
    gives: literal(!outputs || nodesOf(outputs).some(readsStdout) ? 'envelope' : 'status'),
  });
  return effect('command', args, compileSeconds(inputs.timeoutSeconds, ['inputs', 'timeoutSeconds'], scope));
}

function readsStdout(expr: Expr): boolean {
  return expr.kind === 'path' && expr.source.root === 'result' && (expr.path[0] ?? 'stdout') === 'stdout';
}

function userToolArgs({ tool, inputs, cwd }: ToolStep, scope: Scope): Expr {
  for (const key of ['revision', 'contentHash', 'inputSchema', 'outputSchema'] as const) {
    if (tool[key] !== undefined) continue;
    const message = `The pin lacks "${key}". A user tool is pinned by id, action, revision, contentHash, inputSchema and outputSchema.`;
    scope.error(['tool', key], 'missing_key', message);
  }
  const usable = (['inputSchema', 'outputSchema'] as const).map((key) => {
    const problem = schemaProblem(tool[key] ?? true);
    if (problem) scope.error(['tool', key], 'invalid_schema', `"${key}" is not a valid JSON Schema: ${problem}.`);
    return !problem;
  });
  const bound = scope.value(inputs, ['inputs'], scope.effect);
  if (tool.inputSchema && usable.every(Boolean)) {
    const isFixed = nodesOf(bound).every(({ kind }) => kind === 'literal' || kind === 'object' || kind === 'list');
    const problem = valueProblem(isFixed ? tool.inputSchema : { required: tool.inputSchema.required ?? [] }, inputs);
    if (problem)
      scope.error(['inputs'], 'invalid_tool_inputs', `The inputs do not fit the pinned inputSchema: ${problem}.`);
  }
  return objectExpr({ pin: literal(tool), inputs: bound, cwd: scope.value(cwd, ['cwd'], scope.effect) });
}
