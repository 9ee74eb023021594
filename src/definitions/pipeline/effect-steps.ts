import { z } from 'zod';
import { type Expr, literal } from '../../interpreter/expression.js';
import type { JsonObject } from '../../interpreter/json.js';
import { schemaProblem } from '../../interpreter/json-schema.js';
import type { DataPath, Diagnostics } from '../diagnostics.js';
import { anyJson, httpArgs, textMapExpr } from '../effect-fields.js';
import { shellText } from '../shell-text.js';
import { objectExpr } from '../template.js';
import { type Compilation, Expressions } from './expressions.js';
import type { OutlineStep } from './outline.js';

export type EffectStep = OutlineStep<'shell' | 'http' | 'tool' | 'prompt' | 'dispatch'>;

const key = z.string().min(1);
const builtInTools = new Map<string, z.ZodType>([
  ['gc.retain', z.strictObject({ key, value: anyJson })],
  ['gc.recall', z.strictObject({ key })],
  ['gc.notify', z.strictObject({ message: z.string() })],
]);

export function checkSchema(schema: JsonObject | undefined, path: DataPath, diagnostics: Diagnostics): void {
  const problem = schema && schemaProblem(schema);
  if (problem) diagnostics.error(path, 'invalid_schema', `This is not a usable JSON Schema: ${problem}.`);
}

export function effectOf(step: EffectStep, compilation: Compilation): { effect: string; args: Expr } {
  const { diagnostics } = compilation;
  const expressions = new Expressions(compilation, step, true);
  const at = (name: string) => [...step.path, name];
  const text = (name: string, value: string | undefined) =>
    value === undefined ? undefined : expressions.text(value, at(name));
  const schemaOf = ({ schema }: { schema?: JsonObject }) => {
    checkSchema(schema, at('schema'), diagnostics);
    return schema && literal(schema);
  };
  switch (step.type) {
    case 'shell': {
      const { shell, env, cwd, stdin, ok_codes, parse } = step.fields;
      const command = shellText(expressions.parse(shell, at('shell')));
      if ('problem' in command) diagnostics.error(at('shell'), 'unsafe_shell_value', command.problem);
      diagnostics.requireTextAsTyped(at('stdin'), stdin);
      const args = objectExpr({
        ...('command' in command && command),
        env: env === undefined ? undefined : textMapExpr(env, at('env'), expressions.parse, diagnostics),
        cwd: text('cwd', cwd),
        stdin: stdin === undefined ? undefined : expressions.value(stdin, at('stdin')),
        okCodes: ok_codes && literal(ok_codes),
        gives: literal(parse ?? 'text'),
      });
      return { effect: 'command', args };
    }
    case 'http':
      return { effect: 'http', args: httpArgs(step.fields.http, at('http'), expressions.parse, diagnostics) };
    case 'tool':
      return { effect: 'tool', args: toolArgs(step, compilation) };
    case 'prompt': {
      const { prompt, model, system } = step.fields;
      const args = objectExpr({
        prompt: text('prompt', prompt),
        model: text('model', model),
        system: text('system', system),
        schema: schemaOf(step.fields),
      });
      return { effect: 'prompt', args };
    }
    case 'dispatch': {
      const { dispatch, task, cwd, session } = step.fields;
      const args = objectExpr({
        agent: text('dispatch', dispatch),
        task: text('task', task),
        schema: schemaOf(step.fields),
        cwd: text('cwd', cwd),
        session: text('session', session),
      });
      return { effect: 'dispatch', args };
    }
  }
}

function toolArgs(step: OutlineStep<'tool'>, compilation: Compilation): Expr {
  const { diagnostics } = compilation;
  const { tool, with: inputs = {} } = step.fields;
  const path = [...step.path, 'with'];
  const builtIn = builtInTools.get(tool);
  if (builtIn && typeof inputs !== 'string') diagnostics.parse(builtIn, inputs, path);
  if (!builtIn && tool.startsWith('gc.')) {
    diagnostics.unknown(
      [...step.path, 'tool'],
      'unknown_tool',
      `"${tool}" is not built in.`,
      tool,
      builtInTools.keys(),
    );
  }
  // The built-in tools store their arguments, so they take nothing sealed.
  const expressions = new Expressions(compilation, step, !builtIn);
  return objectExpr({ id: literal(tool), inputs: expressions.collection(inputs, path, 'map') });
}
