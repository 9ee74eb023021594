import type { Kysely } from 'kysely';
import { createIndexes, createTable, type Dialect } from '../schema.js';

export async function agents(db: Kysely<unknown>, dialect: Dialect): Promise<void> {
  const table = createTable(db, dialect);

  await table('agents', ['id'], {
    id: 'text',
    position: 'text',
    handle: 'text',
    name: 'text',
    model: 'text',
    revision: 'integer',
    status: 'text',
    createdAt: 'integer',
  });
  await table('agentRevisions', ['agentId', 'revision'], {
    agentId: 'text',
    revision: 'integer',
    createdAt: 'integer',
    definition: 'text',
  });
  await table('briefs', ['id'], {
    id: 'text',
    position: 'text',
    name: 'text',
    currentRevision: 'integer',
    createdAt: 'integer',
    updatedAt: 'integer',
  });
  await table('briefRevisions', ['briefId', 'revision'], {
    briefId: 'text',
    revision: 'integer',
    mediaType: 'text',
    digest: 'text',
    sizeBytes: 'integer',
    createdAt: 'integer',
    content: 'text',
  });
  await table('briefUses', ['runId', 'briefId'], { runId: 'text', briefId: 'text' });
  await table('stagedWorkflows', ['id'], { id: 'text', runId: 'text', agentId: 'text', plan: 'text' });
  await table('agentRuns', ['id'], {
    id: 'text',
    position: 'text',
    runId: 'text',
    openedBy: 'text?',
    attemptRef: 'text?',
    conversationId: 'text',
    seq: 'integer',
    purpose: 'text',
    agentId: 'text?',
    agentRevision: 'integer?',
    status: 'text',
    createdAt: 'integer',
    startedAt: 'integer?',
    endedAt: 'integer?',
    version: 'integer',
    progress: 'text',
    receipt: 'text?',
    answer: 'text?',
    tools: 'text',
    assignment: 'text',
  });
  await table('transcripts', ['agentRunId', 'seq'], {
    agentRunId: 'text',
    seq: 'integer',
    runId: 'text',
    at: 'integer',
    entry: 'text',
  });
  await table('sessions', ['id'], {
    id: 'text',
    runId: 'text',
    launchKey: 'text',
    agentId: 'text?',
    agentHandle: 'text?',
    modelKey: 'text',
    taskKey: 'text?',
    role: 'text',
    directory: 'text',
    worktreePath: 'text?',
    isReady: 'integer',
    createdAt: 'integer',
    worktree: 'text?',
    options: 'text',
  });

  await createIndexes(db, [
    { on: 'agents', columns: ['handle'] },
    { on: 'briefUses', columns: ['briefId'] },
    { on: 'stagedWorkflows', columns: ['runId'], unique: true },
    { on: 'stagedWorkflows', columns: ['agentId', 'runId'] },
    { on: 'agentRuns', columns: ['runId', 'openedBy'], unique: true },
    { on: 'agentRuns', columns: ['conversationId', 'seq'], unique: true },
    { on: 'agentRuns', columns: ['position'] },
    { on: 'agentRuns', columns: ['agentId', 'position'], whereSet: 'agentId' },
    { on: 'transcripts', columns: ['runId'] },
    { on: 'sessions', columns: ['runId', 'launchKey'], unique: true },
    { on: 'sessions', columns: ['taskKey', 'id'], whereSet: 'taskKey' },
    { on: 'sessions', columns: ['worktreePath'], whereSet: 'worktreePath' },
  ]);
}
