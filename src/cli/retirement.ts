import { Refusal } from '../service/refusal.js';
import { refuseInsideRun } from './operator.js';
import { pm } from './service-calls.js';
import { print, printJson } from './terminal.js';

type Found = { definition: { contentHash: string; lifecycleStatus: string } };

export async function setLifecycle(
  action: 'delete_definition' | 'restore_definition',
  name: string,
  options: { reason: string; as?: string; json?: boolean },
): Promise<void> {
  refuseInsideRun('Retiring or restoring a definition');
  const [, workflowKey, version] = /^(.+)@(.+)$/s.exec(name) ?? [];
  if (!version) throw new Refusal('invalid_request', `Name one version, as in ${name.replace(/@$/, '')}@1.0.0.`);
  const { contentHash: expectedContentHash } = (await pm<Found>('get', { workflowKey, version })).definition;
  const { reason, as: actorHandle } = options;
  const { definition } = await pm<Found>(action, { workflowKey, version, expectedContentHash, reason, actorHandle });
  if (options.json) printJson({ definition });
  else print(`${name} is ${definition.lifecycleStatus}.`);
}
