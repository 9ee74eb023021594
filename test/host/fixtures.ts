import { onTestFinished } from 'vitest';
import { TestService } from '../support/service.js';

/** A home with no service running, which is cleared away when the test ends. */
export function emptyHome(options?: Parameters<TestService['prepare']>[0]) {
  const service = new TestService();
  onTestFinished(() => service.stop());
  return service.prepare(options);
}

/** Saves a workflow that runs each command in turn, and returns the arguments that start it. */
export async function saveCommands(caller, key: string, ...commands: string[]) {
  const steps = commands.map((command, index) => ({
    key: `step${index}`,
    name: `Step ${index}`,
    kind: 'tool',
    tool: { id: 'command', action: 'run' },
    inputs: { command },
    outputs: { text: '$.normalized.stdout' },
  }));
  const workflow = {
    key,
    name: key,
    version: '1.0.0',
    outputs: { text: { type: 'string' } },
    outputMappings: { text: `\${steps.step${steps.length - 1}.outputs.text}` },
    steps,
  };
  const saved = await caller.pm('save_definition', { definitionJson: { schemaVersion: 1, workflow } });
  if (!saved.ok) throw new Error(JSON.stringify(saved));
  return { workflowKey: key };
}

/** A command that makes the file `NAME.started`, and then runs until the test makes `NAME.release`. */
export const held = (name: string) =>
  `echo x >> ${name}.started; while [ ! -e ${name}.release ]; do sleep 0.05; done; printf released`;
