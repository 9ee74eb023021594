// Runs two of Valdr's own workflows, on mocks, in a service of its own. They are not part of this repository.
// Usage, after a build: node scripts/check-corpus.mjs FOLDER
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';

const [folder] = process.argv.slice(2);
if (!folder) {
  console.error('Usage: node scripts/check-corpus.mjs FOLDER');
  process.exit(2);
}
const files = readdirSync(folder).filter((name) => name.endsWith('.workflow.yaml'));
const textOf = (file) => readFileSync(join(folder, file), 'utf8');

const cli = join(import.meta.dirname, '../dist/cli/main.js');
const home = mkdtempSync(join(tmpdir(), 'holdfast-corpus-'));
// The developer's own settings could point at a real service.
const inherited = Object.entries(process.env).filter(([name]) => !/^(TEMPORAL_|HOLDFAST_(?!TEMPORAL_BIN))/.test(name));
const env = { ...Object.fromEntries(inherited), HOLDFAST_HOME: home, HOLDFAST_PORT: '0' };
const holdfast = (...args) => spawnSync(process.execPath, [cli, ...args], { env, encoding: 'utf8' });
const client = new Client({ name: 'check-corpus', version: '1.0.0' });

async function pm(action, args) {
  const request = { name: 'pm_workflow', arguments: { action, ...args } };
  const reply = (await client.callTool(request, undefined, { timeout: 300_000 })).structuredContent;
  assert.ok(reply.ok, `${action}: ${reply.error?.message}`);
  return reply;
}

function onMocks(name, inputs, mocks) {
  const file = files.find((file) => file.endsWith(`.${name}.workflow.yaml`));
  assert.ok(file, `${folder} has no ${name} workflow.`);
  const common = { taskKey: 'SHOP-1', launcherConfigKey: 'any' };
  const test = { definitionYaml: textOf(file), inputs: { ...common, ...inputs }, mocks, mockOnly: true };
  return pm('test_definition', { ...test, waitSeconds: 120 });
}

/** The steps of a cycle in which one session writes a document and another reviews it with these outcomes. */
const cycleMocks = (document, outcomes) => ({
  launch_writer: { session: { sessionUlid: `${document}-writer` } },
  start_review: { review: { id: `${document}-review`, assignments: [{ id: 'assignment' }] } },
  launch_reviewer: { session: { sessionUlid: `${document}-reviewer` } },
  [`write_${document}`]: { input: { outcome: 'written' } },
  [`review_${document}`]: outcomes.map((outcome) => ({ input: { outcome } })),
});
const inChild = (stepKey, mocks) =>
  Object.fromEntries(Object.entries(mocks).map(([key, mock]) => [`${stepKey}.${key}`, mock]));

async function checkSpecCycle() {
  const outcomes = ['review_changes_requested', 'review_changes_requested', 'review_approved'];
  const inputs = { taskSlug: 'basket', sourceSessionUlid: 'source' };
  const { run, stepResults, loopProgress } = await onMocks('spec-cycle', inputs, cycleMocks('spec', outcomes));
  assert.equal(run.status, 'completed', run.errorJson?.message);
  const attemptsOf = (key) => stepResults.filter(({ stepKey }) => stepKey === key);
  assert.deepEqual(
    attemptsOf('route_review').map(({ outputJson }) => outputJson.outcome),
    outcomes,
  );
  assert.deepEqual([attemptsOf('launch_writer').length, attemptsOf('write_spec').length], [1, 3]);
  assert.deepEqual(
    loopProgress.map((loop) => [loop.completedLoopBacks, loop.lastRoute]),
    [[2, 'matched']],
  );
  const { outcome, writerSessionUlid, reviewId, path } = run.outputJson;
  assert.deepEqual([outcome, writerSessionUlid, reviewId], ['review_approved', 'spec-writer', 'spec-review']);
  assert.match(path, /basket/);
  console.log('spec-cycle: two rejections, then an approval.');
}

/** Its three children and two gates are real. Only sessions and project tools are mocked. */
async function checkPlanFromTask() {
  const validator = {
    session: { sessionUlid: 'validator', baseRef: 'main', headAtStart: 'abc123' },
    input: { outcome: 'ready', payload: { gate: { parsed: { taskSlug: 'basket', summary: 'Clear enough.' } } } },
  };
  const task = (status) => ({ task: { key: 'SHOP-1', status } });
  let { run } = await onMocks(
    'plan-from-task',
    {},
    {
      ...inChild('validate_idea', { load_task: task('idea'), launch_validator: validator, mark_to_do: task('to_do') }),
      ...inChild('create_spec', cycleMocks('spec', ['review_approved'])),
      ...inChild('create_plan', cycleMocks('plan', ['review_changes_requested', 'review_approved'])),
      commit_plan: { planKey: 'PLAN-1' },
      verify_plan: { plan: {} },
      mark_done: task('done'),
    },
  );
  const { runUlid } = run;
  for (const gate of ['approve_spec', 'approve_plan']) {
    assert.deepEqual(
      run.waitingOn?.map(({ stepKey }) => stepKey),
      [gate],
      run.errorJson?.message,
    );
    const approval = holdfast('approve', runUlid, gate);
    assert.equal(approval.status, 0, approval.stderr);
    ({ run } = await pm('get_run', { runUlid, waitSeconds: 120 }));
  }
  assert.equal(run.status, 'completed', run.errorJson?.message);
  const { planKey, finalTaskStatus, headAtStart, planPath } = run.outputJson;
  assert.deepEqual([planKey, finalTaskStatus, headAtStart], ['PLAN-1', 'done', 'abc123']);
  assert.match(planPath, /basket/);
  const { children } = await pm('get_run', { runUlid, includeChildren: true });
  assert.deepEqual(children.byStatus, { completed: 3 });
  console.log('plan-from-task: three children and two approvals, to its end.');
}

try {
  await client.connect(new StdioClientTransport({ command: process.execPath, args: [cli, 'mcp'], env, cwd: home }));
  for (const file of files) await pm('save_definition', { definitionYaml: textOf(file) });
  console.log(`Saved ${files.length} definitions.`);
  await checkSpecCycle();
  await checkPlanFromTask();
} finally {
  await client.close();
  holdfast('stop', '--drain', '0');
  rmSync(home, { recursive: true, force: true, maxRetries: 5 });
}
