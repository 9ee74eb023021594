import type { Client } from '@temporalio/client';
import { DefaultLogger, type HistoryAndWorkflowId, Runtime, Worker } from '@temporalio/worker';
import { expect } from 'vitest';
import { payloadStorage } from '../../src/host/payload-storage.js';
import { openStore } from '../../src/store/open.js';
import { inCheckout } from '../support/docs.js';

Runtime.install({ logger: new DefaultLogger('ERROR') });

export async function historiesOf(temporal: Client): Promise<HistoryAndWorkflowId[]> {
  const histories = [];
  for await (const history of temporal.workflow.list().intoHistories()) histories.push(history);
  return histories;
}

/** Replays each history through the built workflow. Large payloads are read from the store. */
export async function replayErrors(home: string, histories: HistoryAndWorkflowId[], databaseUrl?: string) {
  const { store } = await openStore({ home, databaseUrl, onError: () => {} });
  const workflowBundle = { codePath: inCheckout('dist/workflow-bundle.js') };
  const results = [];
  const replays = Worker.runReplayHistories({ workflowBundle, dataConverter: payloadStorage(store) }, histories);
  for await (const result of replays) results.push(result);
  await store.close();
  expect(results).toHaveLength(histories.length);
  return results.flatMap(({ workflowId, error }) => (error ? `${workflowId}: ${error.message}` : []));
}
