import { attemptUlid } from '../../interpreter/derived-ids.js';
import type { Json } from '../../interpreter/json.js';
import { attemptsOf } from '../../store/attempts.js';
import { decode } from '../../store/json-text.js';
import type { AttemptRow, RunRow } from '../../store/tables.js';
import { Refusal } from '../refusal.js';
import type { Service } from '../service.js';
import { attemptView, frozenDefinition, requireAttempt } from './run-details.js';
import { envelopeOf } from './run-events.js';
import { inputsOf, outputOf } from './run-view.js';

export const valueParts = ['output', 'input', 'normalized', 'definition'] as const;

/** Names one value of a run: a part of a step's attempt, the payload of an accepted input, or else a part of the run. */
export interface ValueAddress {
  stepKey?: string;
  stepRunUlid?: string;
  inputUlid?: string;
  part?: (typeof valueParts)[number];
}

export async function storedValue(service: Service, run: RunRow, address: ValueAddress) {
  const { stepKey, stepRunUlid, inputUlid, part = 'output' } = address;
  if (inputUlid !== undefined) return { inputUlid, value: await payloadOf(service, run, inputUlid) };
  if (part === 'definition') return { value: (await frozenDefinition(service, run)).definitionJson };
  const row = stepRunUlid
    ? await attemptWithId(service, run, stepRunUlid)
    : stepKey && (await requireAttempt(service, run, stepKey));
  if (!row) {
    if (part === 'normalized') throw new Refusal('invalid_request', 'Only a step has that part. Give stepKey too.');
    return { value: await (part === 'input' ? inputsOf : outputOf)(service, run) };
  }
  const { path, attempt, status, inputJson, outputJson } = attemptView(row);
  const value =
    part === 'normalized' ? await envelopeOf(service.store.db, row) : part === 'input' ? inputJson : outputJson;
  return { stepKey: row.stepKey, path, attempt, status, value };
}

async function attemptWithId({ store }: Service, run: RunRow, id: string): Promise<AttemptRow> {
  const attempts = attemptsOf(store.db, run.id);
  const found = (await attempts.select('ref').execute()).find(({ ref }) => attemptUlid(run.id, ref) === id);
  if (!found) throw new Refusal('not_found', `Run ${run.id} has no attempt ${id}. See get_run with includeSteps.`);
  return attempts.selectAll().where('ref', '=', found.ref).executeTakeFirstOrThrow();
}

async function payloadOf({ store }: Service, run: RunRow, id: string): Promise<Json | undefined> {
  const deliveries = store.db.selectFrom('deliveries').select('body').where('runId', '=', run.id);
  const row = await deliveries.where('id', '=', id).executeTakeFirst();
  if (row) return decode(row.body).payload;
  throw new Refusal('not_found', `Run ${run.id} has no input ${id}. See get_run with includeAcceptedInputs.`);
}
