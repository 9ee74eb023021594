import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { Client, Connection } from '@temporalio/client';

/** The plain interpreter on a Temporal server, called directly through the SDK's client. */
export async function startPlain(address, toolServer = {}) {
  const worker = fork(new URL('worker.mjs', import.meta.url), [address, JSON.stringify(toolServer)]);
  await once(worker, 'message');
  const connection = await Connection.connect({ address });
  const client = new Client({ connection });
  const options = (args) => ({ taskQueue: 'plain', workflowId: randomUUID(), args });
  return {
    run: (type, ...args) => client.workflow.execute(type, options(args)),
    start: (type, ...args) => client.workflow.start(type, options(args)),
    async stop() {
      worker.kill('SIGKILL');
      await connection.close();
    },
  };
}
