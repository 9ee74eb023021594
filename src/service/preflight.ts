import { verifiedAction } from '../activities/effects/user-tool.js';
import { secretOf, withSecrets } from '../activities/secrets.js';
import { findUserTool } from '../activities/user-tools.js';
import type { Diagnostic } from '../definitions/diagnostics.js';
import type { EffectArgs } from '../interpreter/effect.js';
import { type Expr, evaluate, nodesOf } from '../interpreter/expression.js';
import { messageOf } from '../interpreter/failure.js';
import { asText, isJsonObject, type Json, type JsonObject, presentEntries, readPath } from '../interpreter/json.js';
import { authoredId, childTargetName, innerSteps, type Plan, type Step } from '../interpreter/plan.js';
import type { RunOptions } from '../interpreter/state.js';
import { childMocks } from '../interpreter/steps/child.js';
import type { Revision } from '../store/revisions.js';
import { agentChecks } from './agents/preflight-checks.js';
import type { Service } from './service.js';
import { checkLaunch } from './sessions/preflight-check.js';
import { inputsFinding } from './tool-inputs.js';

/** One that is `tolerable` is a warning everywhere. Any other is a warning in `validate`, and refuses a start. */
export type Finding = { code: string; message: string; tolerable?: true };

/** `args` holds what is known before the run starts. `given` also names the arguments that are not known yet. */
type EffectCheck = (service: Service, args: JsonObject, given: string[], cwd?: string) => Promise<Finding | undefined>;

const effectChecks: Record<string, EffectCheck> = {
  ...agentChecks,
  session: checkLaunch,

  async tool({ builtInTools, connections, settings }, { id, action, inputs }, given) {
    if (builtInTools.includes(asText(id))) return undefined;
    try {
      const { inputSchema } = await connections.findTool(asText(id), (text) => withSecrets(settings, text));
      // Inputs that are one expression have fields that only the run will know.
      if (given.includes('inputs') && !isJsonObject(inputs)) return undefined;
      const under = (holder: string) =>
        given.flatMap((path) => new RegExp(`^${holder}\\.([^.]+)$`).exec(path)?.[1] ?? []);
      const names = [...under('inputs'), ...Object.keys(isJsonObject(inputs) ? inputs : {})];
      return inputsFinding(asText(id), inputSchema, names, [...under('defaults'), ...(action ? ['action'] : [])]);
    } catch (thrown) {
      return { code: 'tool_missing', message: messageOf(thrown) };
    }
  },

  async userTool({ store }, args) {
    const wanted = args.pin as EffectArgs['userTool']['pin'];
    const tool = await findUserTool(store.db, wanted);
    const name = `The user tool ${wanted.id}@${wanted.revision}`;
    if (!tool) return { code: 'tool_missing', message: `${name} is not installed. Add it with \`holdfast import\`.` };
    try {
      verifiedAction(tool.manifest, wanted);
    } catch (thrown) {
      return { code: 'tool_missing', message: messageOf(thrown) };
    }
    if (tool.contentHash === wanted.contentHash) return undefined;
    const message = `${name} has the hash ${tool.contentHash} here, so it is bound by id, revision and schemas.`;
    return { code: 'foreign_tool_hash', message, tolerable: true };
  },
};

export interface Preflight {
  plan: Plan;
  children: Map<string, Revision>;
  inputs?: JsonObject;
  options?: RunOptions;
  /** The run's directory, once there is one. */
  cwd?: string;
}

/** Everything that the plan and its children need and that is not installed. A mocked step needs nothing. */
export async function preflight(
  service: Service,
  { plan, children, inputs, options = {}, cwd }: Preflight,
): Promise<(Diagnostic & Finding)[]> {
  const found = new Map<string, Promise<(Diagnostic & Finding) | undefined>>();
  const visited = new Set<string>();

  function visitPlan(current: Plan, known: JsonObject | undefined, mocks: JsonObject, caller?: Step): void {
    const visit = (step: Step): void => {
      if (Object.hasOwn(mocks, step.id)) return;
      const { action } = step;
      const note = (key: string, check: () => Promise<Finding | undefined>) => {
        if (!found.has(key))
          found.set(
            key,
            check().then((finding) => finding && placed(finding, current, step, caller)),
          );
      };
      if (action.kind === 'effect' && !options.mockOnly) {
        const args = knownValue(action.args, known);
        const check = effectChecks[action.effect];
        const given = fieldsOf(action.args);
        if (check && isJsonObject(args))
          note(JSON.stringify([action.effect, args, given]), () => check(service, args, given, cwd));
        for (const node of nodesOf(action.args)) {
          if (node.kind === 'secret') note(`secret ${node.name}`, async () => missingSecret(service, node.name));
        }
      } else if (action.kind === 'child') {
        const name = childTargetName(action.target);
        const child = children.get(name)?.plan;
        const [given, inner] = [knownValue(action.inputs, known), childMocks(mocks, authoredId(step.id))];
        const key = JSON.stringify([name, given, inner]);
        const message = `The workflow ${name} is not installed, or is retired. Save or restore it first.`;
        if (!child) note(name, async () => ({ code: 'child_missing', message }));
        else if (!visited.has(key) && visited.add(key).size < 5000)
          visitPlan(child, isJsonObject(given) ? given : {}, inner, caller ?? step);
      }
      for (const inner of innerSteps(step)) visit(inner);
    };
    visit(current.body);
    if (current.finally) visit(current.finally);
  }

  visitPlan(plan, inputs, options.mocks ?? {});
  const findings = (await Promise.all(found.values())).filter((finding) => finding !== undefined);
  return [...new Map(findings.map((finding) => [finding.message, finding])).values()];
}

function missingSecret({ settings }: Service, name: string): Finding | undefined {
  try {
    return void secretOf(settings, name);
  } catch (thrown) {
    return { code: 'secret_missing', message: messageOf(thrown) };
  }
}

function placed(finding: Finding, plan: Plan, step: Step, caller: Step | undefined): Diagnostic & Finding {
  const message = caller ? `In ${childTargetName(plan)}: ${finding.message}` : finding.message;
  return { ...finding, message, severity: 'warning', ...((caller ?? step).place ?? { path: '', line: 1, column: 1 }) };
}

/** Inner fields are named by their path, as in `request.taskKey`. */
function fieldsOf(expr: Expr): string[] {
  if (expr.kind !== 'object') return [];
  return Object.entries(expr.fields).flatMap(([name, field]) => [
    name,
    ...fieldsOf(field).map((inner) => `${name}.${inner}`),
  ]);
}

/** As much of the value as follows from the inputs alone. */
function knownValue(expr: Expr, inputs: JsonObject | undefined): Json | undefined {
  if (expr.kind === 'object') {
    return presentEntries(Object.entries(expr.fields).map(([name, field]) => [name, knownValue(field, inputs)]));
  }
  const isKnown = (node: Expr) =>
    node.kind === 'path'
      ? node.source.root === 'inputs' && readPath(inputs, node.path) !== undefined
      : node.kind === 'literal' || node.kind === 'text' || node.kind === 'list' || node.kind === 'object';
  return nodesOf(expr).every(isKnown) ? evaluate(expr, { read: () => inputs }) : undefined;
}
