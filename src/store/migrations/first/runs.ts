import type { Kysely } from 'kysely';
import { createIndexes, createTable, type Dialect } from '../schema.js';

export async function runs(db: Kysely<unknown>, dialect: Dialect): Promise<void> {
  const table = createTable(db, dialect);

  await table('requests', ['caller', 'id'], {
    caller: 'text',
    id: 'text',
    argsHash: 'text',
    result: 'text?',
    createdAt: 'integer',
  });
  await table('runs', ['id'], {
    id: 'text',
    rootId: 'text',
    parentId: 'text?',
    parentRef: 'text?',
    parentStep: 'text?',
    depth: 'integer',
    family: 'text',
    origin: 'text',
    workflowKey: 'text',
    version: 'text',
    name: 'text',
    contentHash: 'text',
    revisionId: 'text',
    taskKey: 'text?',
    projectKey: 'text?',
    contextRef: 'text?',
    slot: 'text?',
    actor: 'text',
    owner: 'text',
    cwd: 'text',
    rerunOf: 'text?',
    status: 'text',
    statusSince: 'integer',
    category: 'text?',
    epoch: 'integer',
    executionId: 'text?',
    reportedAtLength: 'integer',
    cancelRequested: 'integer',
    dismissed: 'integer',
    retentionMs: 'integer?',
    createdAt: 'integer',
    startedAt: 'integer?',
    updatedAt: 'integer',
    endedAt: 'integer?',
    expiresAt: 'integer?',
    summary: 'text',
    shortInputs: 'text',
  });
  await table('runValues', ['runId'], {
    runId: 'text',
    options: 'text',
    pins: 'text',
    inputs: 'text',
    output: 'text?',
    state: 'text?',
  });
  await table('attempts', ['runId', 'ref'], {
    runId: 'text',
    ref: 'text',
    seq: 'integer',
    stepKey: 'text',
    path: 'text',
    name: 'text',
    kind: 'text',
    attempt: 'integer',
    status: 'text',
    startedAt: 'integer',
    endedAt: 'integer?',
    error: 'text?',
    evidence: 'text?',
    meta: 'text?',
    input: 'text?',
    output: 'text?',
  });
  await table('events', ['runId', 'seq'], {
    runId: 'text',
    seq: 'integer',
    identity: 'text',
    type: 'text',
    at: 'integer',
    stepKey: 'text?',
    attemptRef: 'text?',
    detail: 'text?',
  });
  await table('waits', ['runId', 'round'], {
    runId: 'text',
    round: 'text',
    rootId: 'text',
    waitId: 'text',
    opening: 'integer',
    stepKey: 'text',
    path: 'text',
    attemptRef: 'text',
    kind: 'text',
    status: 'text',
    outcomes: 'text',
    authorizedHandles: 'text?',
    recurs: 'integer',
    openedAt: 'integer',
    closedAt: 'integer?',
    gate: 'text?',
    settlement: 'text?',
  });
  await table('deliveries', ['runId', 'waitId', 'id'], {
    runId: 'text',
    waitId: 'text',
    id: 'text',
    round: 'text?',
    stepKey: 'text',
    kind: 'text',
    origin: 'text?',
    hash: 'text',
    receivedAt: 'integer',
    body: 'text',
  });
  await table('messages', ['runId', 'seq'], { runId: 'text', seq: 'integer', body: 'text' });
  await table('outbox', ['runId'], { runId: 'text', rootId: 'text', dueAt: 'integer' });
  await table('effects', ['runId', 'ref'], {
    runId: 'text',
    ref: 'text',
    attemptRef: 'text?',
    workerId: 'text?',
    executions: 'integer',
    startedAt: 'integer',
    endedAt: 'integer?',
    stop: 'text?',
    call: 'text?',
    log: 'text?',
    result: 'text?',
  });
  await table('workers', ['id'], { id: 'text', place: 'text', leaseUntil: 'integer' });
  await table('blobs', ['runId', 'hash'], { runId: 'text', hash: 'text', data: 'bytes' });
  await table('purges', ['runId'], { runId: 'text', dueAt: 'integer' });
  await table('retained', ['key'], { key: 'text', updatedAt: 'integer', value: 'text' });

  await createIndexes(db, [
    { on: 'runs', columns: ['slot'], unique: true, whereSet: 'slot' },
    { on: 'runs', columns: ['parentId', 'parentRef'], unique: true, whereSet: 'parentId' },
    { on: 'runs', columns: ['parentId', 'id'] },
    { on: 'runs', columns: ['rootId', 'id'] },
    { on: 'runs', columns: ['status', 'id'] },
    { on: 'runs', columns: ['workflowKey', 'id'] },
    { on: 'runs', columns: ['taskKey', 'id'], whereSet: 'taskKey' },
    { on: 'runs', columns: ['projectKey', 'id'], whereSet: 'projectKey' },
    { on: 'runs', columns: ['contextRef', 'id'], whereSet: 'contextRef' },
    { on: 'runs', columns: ['category', 'id'], whereSet: 'category' },
    { on: 'runs', columns: ['expiresAt'], whereSet: 'expiresAt' },
    { on: 'attempts', columns: ['runId', 'seq'] },
    { on: 'events', columns: ['runId', 'identity'], unique: true },
    { on: 'waits', columns: ['runId', 'waitId', 'opening'] },
    { on: 'waits', columns: ['status', 'rootId'] },
    { on: 'outbox', columns: ['rootId'] },
    { on: 'effects', columns: ['workerId'], whereSet: 'workerId' },
  ]);
}
