import { compileDefinition } from '../../definitions/compile.js';
import { authoredSteps } from '../../definitions/graph/authored-steps.js';
import { isJsonObject, type JsonObject, presentEntries, readPath } from '../../interpreter/json.js';
import { allSteps } from '../../interpreter/plan.js';
import type { Override } from '../../interpreter/state.js';
import { findDefinitions } from '../../store/definitions.js';
import { findSavedRevision, getRevision } from '../../store/revisions.js';
import type { Db } from '../../store/store.js';
import type { RunRow } from '../../store/tables.js';
import { Refusal } from '../refusal.js';

/** The one exception to a frozen definition: a retried command of a graph runs as the saved definition now has it. */
export async function commandOverride(
  db: Db,
  run: RunRow,
  stepKey: string,
  expectedContentHash?: string,
): Promise<Override | undefined> {
  if (run.origin === 'test' || run.family !== 'pm') return undefined;
  const { workflowKey, version } = run;
  const [saved] = await findDefinitions(db, { workflowKey, version, lifecycleStatus: 'active' });
  if (expectedContentHash && saved?.contentHash !== expectedContentHash) {
    const now = saved ? `now has the hash ${saved.contentHash}. Review it, then use that hash` : 'is no longer active';
    throw new Refusal('stale_hash', `The saved definition ${now}.`);
  }
  if (!saved || saved.contentHash === run.contentHash) return undefined;
  // A run of a file that was never saved only shares its name with the saved definition.
  if (!(await findSavedRevision(db, run.contentHash))) return undefined;

  // Through text, since steps that an alias made alike may share their objects.
  const mended: JsonObject = JSON.parse(JSON.stringify((await getRevision(db, run.revisionId)).definition));
  const frozen = commandStep(mended, stepKey);
  const edited = commandStep((await getRevision(db, saved.revisionId)).definition, stepKey);
  if (!frozen || !edited) return undefined;
  copyFields(edited.step, frozen.step, ['timeoutSeconds']);
  copyFields(edited.inputs, frozen.inputs, ['command', 'cwd', 'env', 'stdin', 'okCodes', 'timeoutSeconds']);

  // Compiled in the frozen graph, so that a reference to what only the edited one has cannot pass as empty text.
  const compiled = compileDefinition({ json: mended });
  if (!compiled.valid) {
    const cause = compiled.diagnostics.find(({ severity }) => severity === 'error')?.message;
    const message = `The saved command of "${stepKey}" does not fit the definition that this run froze, so start a new run. ${cause}`;
    throw new Refusal('not_retryable', message, { reasonCode: 'step_not_retryable' });
  }
  const { action, timeout } = allSteps(compiled.plan).find(({ id }) => id === stepKey) ?? {};
  return action?.kind === 'effect' ? { args: action.args, timeout } : undefined;
}

function commandStep(definition: JsonObject, stepKey: string) {
  const step = authoredSteps(definition).get(stepKey);
  const inputs = step?.inputs;
  return step && isJsonObject(inputs) && readPath(step, ['tool', 'id']) === 'command' ? { step, inputs } : undefined;
}

function copyFields(from: JsonObject, to: JsonObject, names: string[]): void {
  for (const name of names) delete to[name];
  Object.assign(to, presentEntries(names.map((name) => [name, from[name]])));
}
