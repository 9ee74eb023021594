import type { Expr, Source } from '../../interpreter/expression.js';
import { clip, type Json } from '../../interpreter/json.js';
import { type DataPath, type Diagnostics, pathText } from '../diagnostics.js';
import { type TemplateParser, valueExpr } from '../template.js';
import { envelopeOf, type Outline, pathProblem, scalars } from './envelope.js';
import { splitReferences } from './reference-syntax.js';
import type { GraphWorkflow } from './schema.js';
import { isUpstream, type StepNode } from './step-graph.js';
import type { GraphStep } from './step-schema.js';

export interface Graph {
  workflow: GraphWorkflow;
  nodes: Map<string, StepNode>;
  diagnostics: Diagnostics;
  /** What `$.outputs` selectors may still copy, in bytes. */
  copyBudget: number;
}

export function pathExpr(source: Source, ...path: (string | number)[]): Expr {
  return { kind: 'path', source, path };
}

/** Stands in for what could not be compiled. Not a literal, so that it sets off no further diagnostics. */
export const unresolved = pathExpr({ root: 'inputs' });

/** A gate that a reference may switch off is wrapped in a branch, and the branch takes its place in the graph. */
export function planId(step: GraphStep): string {
  return step.kind === 'human_gate' && typeof step.humanGate.enabled === 'string' ? `${step.key}$enabled` : step.key;
}

const runtimeFields: Record<string, ['run' | 'self', string]> = {
  runUlid: ['run', 'id'],
  rootRunUlid: ['run', 'rootId'],
  taskKey: ['run', 'taskKey'],
  projectKey: ['run', 'projectKey'],
  contextRef: ['run', 'contextRef'],
  startedAt: ['run', 'startedAt'],
  actor: ['run', 'actor'],
  actorHandle: ['run', 'actor'],
  stepKey: ['self', 'id'],
  attempt: ['self', 'attempt'],
  clientRequestId: ['self', 'idempotencyKey'],
  loop: ['self', 'loop'],
};

export const roots = ['workflow', 'steps', 'runtime', 'secrets', 'callbacks'];
const escapeHint = 'Write "$${" for a literal "${".';
const outlines = new WeakMap<object, Outline>();

function outlineOnce(owner: object, build: () => Outline): Outline {
  const outline = outlines.get(owner) ?? build();
  outlines.set(owner, outline);
  return outline;
}

function outputsOutline(step: GraphStep): Outline {
  const { outputs } = step;
  return outlineOnce(step, () =>
    outputs ? Object.fromEntries(Object.keys(outputs).map((name) => [name, 'open'])) : envelopeOf(step),
  );
}

/** Resolves references as one step sees them. With no step, as `outputMappings` do. */
export class Scope {
  readonly diagnostics: Diagnostics;
  readonly plain = this.parser('plain', false);
  /** For an effect's fields, which alone may hold sealed values. */
  readonly effect = this.parser('plain', true);
  readonly shell = this.parser('shell', true);

  constructor(
    readonly graph: Graph,
    private readonly node?: StepNode,
  ) {
    this.diagnostics = graph.diagnostics;
  }

  at(...path: DataPath): DataPath {
    return [...(this.node?.path ?? ['workflow']), ...path];
  }

  /** Compiles the value that stands at `path` within the step. */
  value(value: Json, path: DataPath, parse?: TemplateParser): Expr;
  value(value: Json | undefined, path: DataPath, parse?: TemplateParser): Expr | undefined;
  value(value: Json | undefined, path: DataPath, parse = this.plain): Expr | undefined {
    return value === undefined ? undefined : valueExpr(value, this.at(...path), parse);
  }

  error(path: DataPath, code: string, message: string): void {
    this.diagnostics.error(this.at(...path), code, message);
  }

  warning(path: DataPath, code: string, message: string): void {
    this.diagnostics.warning(this.at(...path), code, message);
  }

  /** Reports a path that leads nowhere in a value of a known outline. */
  follows(outline: Outline, path: DataPath, root: string, at: DataPath, code: string): boolean {
    const problem = pathProblem(outline, path, root);
    if (problem?.valid) this.diagnostics.unknown(at, code, problem.message, problem.name ?? '', problem.valid);
    else if (problem) this.diagnostics.error(at, code, problem.message);
    return !problem;
  }

  resolve(reference: DataPath, at: DataPath, allowsSealed: boolean): Expr {
    const expr = this.lookUp(reference, at) ?? unresolved;
    if (allowsSealed || (expr.kind !== 'secret' && expr.kind !== 'callback')) return expr;
    const message = `${pathText(reference)} is sealed, so it cannot be read here. Use it directly in the inputs of the tool or session that needs it.`;
    this.diagnostics.error(at, 'sealed_value', message);
    return unresolved;
  }

  private parser(dialect: 'plain' | 'shell', allowsSealed: boolean): TemplateParser {
    return (text, at) =>
      splitReferences(text, dialect).map((piece) => {
        if (typeof piece === 'string') return piece;
        if ('reference' in piece) return this.resolve(piece.reference, at, allowsSealed);
        const message = `${clip(piece.malformed, 80)} is not a reference. Use a path alone, with no spaces or operators, as in \${workflow.inputs.name}. ${escapeHint}`;
        this.diagnostics.error(at, 'invalid_reference', message);
        return unresolved;
      });
  }

  private lookUp([root, ...rest]: DataPath, at: DataPath): Expr | undefined {
    if (root === 'workflow') return this.input(rest, at);
    if (root === 'steps') return this.stepOutput(rest, at);
    if (root === 'runtime') return this.runtime(rest, at);
    if (root === 'callbacks') return this.callback(rest, at);
    if (root === 'secrets') {
      const [name, extra] = rest;
      if (typeof name === 'string' && /^\w+$/.test(name) && extra === undefined) return { kind: 'secret', name };
      return this.misspelt(at, 'secrets.NAME');
    }
    const hint = root === 'inputs' ? 'Inputs are under workflow.inputs.' : escapeHint;
    this.diagnostics.unknown(
      at,
      'unknown_root',
      `A reference cannot start with "${root}". ${hint}`,
      String(root),
      roots,
    );
    return undefined;
  }

  private misspelt(at: DataPath, form: string): undefined {
    this.diagnostics.error(at, 'invalid_reference', `This reference is incomplete or misspelt. Write it as ${form}.`);
    return undefined;
  }

  private input([word, ...path]: DataPath, at: DataPath): Expr | undefined {
    if (word !== 'inputs') return this.misspelt(at, 'workflow.inputs.NAME');
    const { inputs } = this.graph.workflow;
    const outlineOf = (type: string): Outline => (type === 'object' ? 'open' : type === 'array' ? ['open'] : 'scalar');
    const outline = outlineOnce(inputs, () =>
      Object.fromEntries(Object.entries(inputs).map(([name, { type }]) => [name, outlineOf(type)])),
    );
    return this.follows(outline, path, 'workflow.inputs', at, 'unknown_input')
      ? pathExpr({ root: 'inputs' }, ...path)
      : undefined;
  }

  private nodeNamed(key: string | number, at: DataPath): StepNode | undefined {
    const { nodes } = this.graph;
    const node = nodes.get(String(key));
    if (!node) this.diagnostics.unknown(at, 'unknown_step', `There is no step "${key}".`, String(key), nodes.keys());
    return node;
  }

  private stepOutput([key, word, ...path]: DataPath, at: DataPath): Expr | undefined {
    if (key === undefined || word !== 'outputs') return this.misspelt(at, `steps.${key ?? 'KEY'}.outputs.NAME`);
    const target = this.nodeNamed(key, at);
    if (!target) return undefined;
    if (this.node && !isUpstream(target, this.node)) {
      const message =
        target === this.node
          ? 'A step cannot refer to itself. In its outputs, use a selector such as $.normalized or $.outputs.NAME.'
          : isUpstream(this.node, target)
            ? `The step "${key}" runs after this one. Refer only to steps that this one needs.`
            : `The step "${key}" is not upstream of this one. Add it to "needs".`;
      this.diagnostics.error(at, 'not_upstream', message);
      return undefined;
    }
    if (!this.follows(outputsOutline(target.step), path, `steps.${key}.outputs`, at, 'unknown_output'))
      return undefined;
    return pathExpr({ root: 'step', id: planId(target.step) }, ...path);
  }

  private runtime(path: DataPath, at: DataPath): Expr | undefined {
    const source = this.node?.loopSource?.step;
    const previous = { outputs: source ? outputsOutline(source) : 'open', ...scalars('sourceStepRunUlid') };
    const loop = { ...scalars('targetStepKey', 'sourceStepKey', 'currentPass', 'maxPasses'), previous };
    if (
      !this.follows({ ...scalars(...Object.keys(runtimeFields)), loop }, path, 'runtime', at, 'unknown_runtime_field')
    ) {
      return undefined;
    }
    const [name, ...rest] = path;
    const [root, field] = runtimeFields[String(name)] ?? [];
    if (!root || !field) return this.misspelt(at, 'runtime.FIELD');
    if (name === 'loop' ? source : root === 'run' || this.node) return pathExpr({ root }, field, ...rest);
    const where = name === 'loop' ? 'in the steps that a loop_back repeats' : 'within a step';
    const message = `runtime.${name} exists only ${where}. Give it as an output there, and refer to that output.`;
    this.diagnostics.error(at, 'unknown_runtime_field', message);
    return undefined;
  }

  private callback([key, field, extra]: DataPath, at: DataPath): Expr | undefined {
    if (key === undefined || extra !== undefined || (field !== 'url' && field !== 'token' && field !== 'id')) {
      return this.misspelt(at, `callbacks.${key ?? 'STEP'}.url, .token or .id`);
    }
    const target = this.nodeNamed(key, at);
    if (!target) return undefined;
    const { step, loopSource } = target;
    if (step.kind !== 'await_condition' || step.waitsFor.sourceSessionUlid !== undefined) {
      const message = `The step "${key}" takes no callback. Name an await_condition step that waits for one.`;
      this.diagnostics.error(at, 'not_a_callback', message);
      return undefined;
    }
    if (loopSource && loopSource !== this.node?.loopSource) {
      const message = `"${key}" gets a new callback in each pass of its loop, and this step sees only one. Move this step into the loop.`;
      this.diagnostics.warning(at, 'callback_outside_loop', message);
    }
    return field === 'id' ? pathExpr({ root: 'waitId', id: step.key }) : { kind: 'callback', wait: step.key, field };
  }
}
