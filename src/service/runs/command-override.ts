import { type Expr, literal, nodesOf } from '../../interpreter/expression.js';
import { isJsonObject } from '../../interpreter/json.js';
import { allSteps, type Plan } from '../../interpreter/plan.js';
import type { Override } from '../../interpreter/state.js';
import { findDefinitions } from '../../store/definitions.js';
import { findSavedRevision, getRevision } from '../../store/revisions.js';
import type { Db } from '../../store/store.js';
import type { RunRow } from '../../store/tables.js';
import { Refusal } from '../refusal.js';

/** `values` belongs to `command`: it holds what the text refers to. */
const replaceable = ['command', 'values', 'cwd', 'env'];

/** The one exception to a frozen definition: a retried command runs as the saved definition now has it. */
export async function commandOverride(
  db: Db,
  run: RunRow,
  stepKey: string,
  expectedContentHash?: string,
): Promise<Override | undefined> {
  if (run.origin === 'test' || run.family !== 'pm') return undefined;
  const [saved] = await findDefinitions(db, {
    workflowKey: run.workflowKey,
    version: run.version,
    lifecycleStatus: 'active',
  });
  if (expectedContentHash && saved?.contentHash !== expectedContentHash) {
    throw new Refusal(
      'stale_hash',
      `The saved definition now has the hash ${saved?.contentHash}. Review it, then use that hash.`,
    );
  }
  if (!saved || saved.contentHash === run.contentHash) return undefined;
  // A run of a file that was never saved only shares its name with the saved definition.
  if (!(await findSavedRevision(db, run.contentHash))) return undefined;
  const frozenPlan = (await getRevision(db, run.revisionId)).plan;
  const frozen = commandOf(frozenPlan, stepKey);
  const current = commandOf((await getRevision(db, saved.revisionId)).plan, stepKey);
  if (!frozen || !current) return undefined;

  const kept = frozen.fields.filter(([name]) => !replaceable.includes(name));
  const args: Expr = {
    kind: 'object',
    fields: Object.fromEntries([...kept, ...current.fields.filter(([name]) => replaceable.includes(name))]),
  };
  const unknown = [args, current.timeout ?? literal(0)].flatMap(nodesOf).find((node) => !existsIn(frozenPlan, node));
  if (unknown) {
    const message = `The saved command of "${stepKey}" refers to a step or an input that this run does not have. Start a new run.`;
    throw new Refusal('not_retryable', message);
  }
  return { args, timeout: current.timeout };
}

function commandOf(plan: Plan, stepKey: string): { fields: [string, Expr][]; timeout?: Expr } | undefined {
  const step = allSteps(plan).find(({ id }) => id === stepKey);
  if (step?.action.kind !== 'effect' || step.action.effect !== 'command') return undefined;
  const { args } = step.action;
  if (args.kind === 'object') return { fields: Object.entries(args.fields), timeout: step.timeout };
  const values = args.kind === 'literal' && isJsonObject(args.value) ? args.value : {};
  return { fields: Object.entries(values).map(([name, value]) => [name, literal(value)]), timeout: step.timeout };
}

function existsIn(plan: Plan, node: Expr): boolean {
  const hasStep = (stepId: string) => allSteps(plan).some(({ id }) => id === stepId);
  if (node.kind === 'callback') return hasStep(node.wait);
  if (node.kind !== 'path') return true;
  if (node.source.root === 'inputs') return node.path.length === 0 || Object.hasOwn(plan.inputs, String(node.path[0]));
  return !('id' in node.source) || hasStep(node.source.id);
}
