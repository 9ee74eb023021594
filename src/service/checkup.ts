import { setTimeout as sleep } from 'node:timers/promises';
import which from 'which';
import { barePersona } from '../activities/agents/persona.js';
import { withSecrets } from '../activities/secrets.js';
import type { ModelConfig, Settings } from '../activities/settings.js';
import { messageOf } from '../interpreter/failure.js';
import { anyWorkerAlive } from '../store/workers.js';
import { readWorkflowFolders } from './catalog/workflow-files.js';
import { listSchedules } from './schedules/schedules.js';
import type { Service } from './service.js';

export type Check = { name: string; ok: boolean; detail: string };

const patienceMs = 20_000;

/** `probe` gives what it found, or throws what is wrong. */
async function check(name: string, probe: () => Promise<string>): Promise<Check> {
  const overdue = sleep(patienceMs, undefined, { ref: false }).then(() => {
    throw new Error(`No answer within ${patienceMs / 1000} s.`);
  });
  return Promise.race([probe(), overdue]).then(
    (detail) => ({ name, ok: true, detail }),
    (thrown) => ({ name, ok: false, detail: messageOf(thrown) }),
  );
}

/** A model is not called, since a call costs money. */
async function describeModel(settings: Settings, name: string, model: ModelConfig): Promise<string> {
  // It throws what a run would be refused with: a missing key or secret.
  barePersona(settings, name);
  if (model.provider !== 'acp') {
    return `${model.provider} ${model.model}, ${model.apiKey ? 'with its key set' : 'with no key'}. It was not called.`;
  }
  if (await which(model.command, { nothrow: true })) return `The program ${model.command} is installed.`;
  throw new Error(`The program ${model.command} is not on the service's PATH.`);
}

/** Checks everything that runs depend on, as this process sees it. */
export function checkUp(service: Service): Promise<Check[]> {
  const { store, temporal, settings, connections } = service;
  const config = settings.config();
  const fill = (text: string) => withSecrets(settings, text);
  const refuse = (problems: string[]) => {
    if (problems.length > 0) throw new Error(problems.join('\n'));
  };
  return Promise.all([
    check('Temporal', () => temporal.ping().then(() => 'It answers.')),
    check('Store', () => store.ping().then(() => 'It answers.')),
    check('Workers', async () => {
      if (await anyWorkerAlive(store.db, Date.now())) return 'At least one is alive.';
      throw new Error('None is alive, so no step runs. Start one with `holdfast serve --role worker`.');
    }),
    check('Configuration', async () => {
      refuse(settings.problems());
      fill(config.notify?.url ?? '');
      return 'It is valid.';
    }),
    check('Workflow folders', async () => {
      const files = await readWorkflowFolders(settings);
      refuse(
        files.flatMap(({ file, compiled }) =>
          compiled.valid ? [] : `${file} is not valid. See \`holdfast validate\`.`,
        ),
      );
      return `Valid files: ${files.length}.`;
    }),
    check('Schedules', async () => {
      const schedules = await listSchedules(service);
      refuse(
        schedules.flatMap(({ name, status, message, last_tick: tick }) => {
          const problem = message ?? (status === 'active' && tick?.outcome === 'failed' && tick.message);
          return problem ? `${name}: ${problem}` : [];
        }),
      );
      return `In order: ${schedules.length}.`;
    }),
    ...Object.entries(config.models).map(([name, model]) =>
      check(`Model ${name}`, () => describeModel(settings, name, model)),
    ),
    ...Object.keys(config.connections).map((name) =>
      check(
        `Connection ${name}`,
        async () => `It answers. Tools: ${(await connections.listTools(name, fill)).length}.`,
      ),
    ),
  ]);
}
