import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { useMockModel } from '../support/mock-model.js';
import { useService } from '../support/service.js';
import { crewOf, refusal, twoStages, unique } from './crew.js';

const model = useMockModel();
const service = useService(() => ({
  config: { models: { ...model.models, bare: { provider: 'openai', model: 'm' } } },
}));
const crew = crewOf(service);

const nobody = { id: 'agent_00000000-0000-4000-8000-000000000000', revision: 1 };
const plan = { objective: 'Write.', stages: twoStages };
const parked = [
  { ...twoStages[0], delayBeforeSeconds: 600 },
  { ...twoStages[1], deferral: {} },
];

describe('the six tools', () => {
  test('are small to list, and describe each operation on demand', async () => {
    const { tools } = await (await service.connect()).client.listTools();
    const own = tools.filter(({ name }) => name.startsWith('crewhelm_'));
    const names = ['work', 'agents', 'context'].flatMap((noun) => [
      `crewhelm_change_${noun}`,
      `crewhelm_inspect_${noun}`,
    ]);
    expect(own.map(({ name }) => name)).toEqual(names);
    expect(Buffer.byteLength(JSON.stringify(own))).toBeLessThan(5 * 1024);
    for (const tool of names) {
      for (const { name } of (await service.call(tool, { request: 'operations' })).operations) {
        const reply = await service.call(tool, { request: 'schema', name });
        expect(reply).toMatchObject({ tool, operation: name, schema: { type: 'object', additionalProperties: false } });
        expect(JSON.stringify(reply.schema)).not.toMatch(/\$ref|:{}[,}]/);
      }
    }
  });

  test('take both argument forms, JSON text for objects, and null for what is left out', async () => {
    const input = { name: unique('Forms'), instructions: '{"looks": "like JSON"}', model: null };
    const forms = [
      { request: 'execute', name: 'create', input },
      { request: 'execute', name: 'create', input: JSON.stringify(input), operation: null },
      { operation: JSON.stringify({ kind: 'create', ...input }) },
    ];
    for (const form of forms)
      expect((await service.call('crewhelm_change_agents', form)).agent).toMatchObject({ ...input, model: 'default' });
    expect((await crew.readAgents('list', { name: input.name, limit: '2' })).agents).toHaveLength(2);
    expect(await crew.work('start_workflw')).toMatchObject(refusal('invalid_request', /Did you mean "start_workflow"/));
    expect(await service.call('crewhelm_change_agents', { kind: 'create', ...input })).toMatchObject(
      refusal('invalid_request', /{"operation": {"kind": "create"/),
    );
  });

  test('obey the access levels, ahead of any lookup', async () => {
    const as = async (access: string) => {
      const { token } = await service.api('admin', { action: 'create_token', name: unique(access), access });
      return crewOf(await service.connect({ token }));
    };
    const [viewer, user] = [await as('view'), await as('use')];
    const denied = refusal('insufficient_scope');
    expect(await viewer.work('start_workflow', { agent: nobody, ...plan })).toMatchObject(denied);
    expect(await user.agents('create', { name: 'A', instructions: 'B' })).toMatchObject(denied);
    expect(await user.context('create_brief', { name: 'A', mediaType: 'text/plain', content: 'B' })).toMatchObject(
      denied,
    );

    const workflow = await user.start(await crew.agent(), 'Write.', { stages: parked });
    expect(JSON.stringify(await user.inspect(workflow))).toContain('hfcb_');
    expect(JSON.stringify(await viewer.inspect(workflow))).not.toContain('hfcb_');
    expect(await viewer.work('cancel_workflow', { workflow })).toMatchObject(denied);
    const cancelled = await user.work('cancel_workflow', { workflow });
    expect(await user.work('delete_workflow', { workflow: cancelled.workflow, confirm: true })).toMatchObject(denied);
  });
});

describe('Agents', () => {
  test('have revisions that never change, and can be disabled', async () => {
    const executionLimits = { maxDurationSeconds: 90, maxModelTokens: 1024, maxToolCalls: 0, maxTurns: 2 };
    const fields = { name: 'Редактор 100%', instructions: 'Edit.', executionLimits, model: 'openai' };
    const { agent } = await crew.agents('create', { ...fields, requestKey: 'one' });
    expect(agent).toMatchObject({ ...fields, revision: 1, status: 'active', handle: 'редактор-100' });
    expect(await crew.agents('create', { ...fields, requestKey: 'one' })).toMatchObject({ created: false, agent });
    expect(await crew.agents('create', { ...fields, name: 'Other', requestKey: 'one' })).toMatchObject(
      refusal('idempotency_conflict'),
    );
    expect(await crew.agents('create', { ...fields, handle: agent.handle })).toMatchObject(
      refusal('invalid_request', /has the handle/),
    );
    expect((await crew.readAgents('list', { name: 'рЕДАКТОР' })).agents).toMatchObject([{ id: agent.id }]);
    expect((await crew.readAgents('list', { name: '%' })).agents).toMatchObject([{ id: agent.id }]);

    expect(await crew.agents('replace', { agent, ...fields })).toMatchObject(refusal('no_changes'));
    const change = { agent, name: agent.name, instructions: 'Edit more.' };
    const { agent: newer } = await crew.agents('replace', change);
    expect(newer).toEqual({ ...agent, revision: 2, instructions: 'Edit more.' });
    expect(await crew.agents('replace', change)).toMatchObject(refusal('revision_conflict'));
    expect((await crew.readAgents('inspect', { id: agent.handle, revision: 1 })).agent).toEqual(agent);

    const { receipts } = await crew.agents('disable', { agents: [agent, newer, newer, nobody] });
    expect(receipts.map(({ outcome }) => outcome)).toEqual([
      'revision_conflict',
      'disabled',
      'already_disabled',
      'agent_not_found',
    ]);
    expect((await crew.readAgents('list', { status: 'disabled' })).agents).toMatchObject([{ id: agent.id }]);
    expect(await crew.work('start_workflow', { agent: newer, ...plan })).toMatchObject(refusal('agent_unavailable'));
  });

  test('can be changed by handle, one field at a time, and say what they lack', async () => {
    const agent = await crew.agent({ allow: ['read'] });
    expect(await crew.agents('replace', { agent: agent.handle, model: 'strong' })).toMatchObject({
      agent: { ...agent, revision: 2, model: 'strong' },
      warning: expect.stringContaining('no model "strong"'),
    });
    expect(await crew.agents('replace', { agent: agent.handle, model: 'openai' })).not.toHaveProperty('warning');
    const { receipts } = await crew.agents('disable', { agents: [agent.handle] });
    expect(receipts).toMatchObject([{ agentId: agent.id, outcome: 'disabled' }]);
  });

  test.each([
    ['UTF-16', Buffer.from('Be brief.', 'utf16le'), /UTF-16/],
    ['Windows-1252', Buffer.from('Café.', 'latin1'), /not UTF-8/],
    ['blank', '\ufeff\r\n', /is empty/],
    ['too large', 'x'.repeat(300_000), /the limit/],
  ])('cannot run with a Skill that is %s', async (_, content, cause) => {
    const skill = unique('skill');
    mkdirSync(join(service.home, 'skills', skill), { recursive: true });
    writeFileSync(join(service.home, 'skills', skill, 'SKILL.md'), content);
    const reply = await crew.work('run', { agent: await crew.agent({ skills: [skill] }), message: 'Hi.' });
    expect(reply).toMatchObject(refusal('capability_unavailable', cause));
  });

  test('come whole from a file, so that a grant that is taken out of it is withdrawn', async () => {
    const file = join(service.home, 'filed.agent.yaml');
    const importing = (more: string) => {
      writeFileSync(file, `\ufeffhandle: filed\r\ninstructions: |\r\n  One.\r\n  Two.\r\n${more}`);
      return service.cli(['import', file, '--overwrite']);
    };
    const filed = async () => (await crew.readAgents('inspect', { id: 'filed' })).agent;
    const granting = 'model: openai\r\nallow: [edit]\r\nexecutionLimits: { maxTurns: 3 }\r\n';
    await importing(granting);
    const fields = { name: 'filed', instructions: 'One.\nTwo.\n' };
    expect(await filed()).toMatchObject({
      ...fields,
      model: 'openai',
      allow: ['edit'],
      executionLimits: { maxTurns: 3 },
    });
    expect((await importing(granting)).stdout).toMatch(/^unchanged/);
    expect((await importing('alow: [edit]')).stderr).toMatch(/filed\.agent\.yaml:5:1: .*"allow"/);
    await importing('');
    expect(await filed()).toMatchObject({
      revision: 2,
      model: 'default',
      allow: [],
      executionLimits: { maxTurns: 60 },
    });
  });

  test('can be named as the actor of a run', async () => {
    const definitionYaml = 'steps: [{set: 1}]\nname: acted';
    const reply = await service.pm('test_definition', { definitionYaml, actorHandle: (await crew.agent()).handle });
    expect(reply.error).toBeUndefined();
  });
});

describe('Briefs', () => {
  test('keep each revision as it was', async () => {
    const created = await crew.brief('\ufeff# One\r\n');
    const { id, name } = created.brief;
    expect(created).toMatchObject({ applied: true, version: { revision: 1, sizeBytes: 6, contentTrust: 'untrusted' } });
    const same = { brief: created, mediaType: 'text/markdown', content: '# One\n' };
    expect(await crew.context('revise_brief', same)).toMatchObject(refusal('no_changes'));
    const revised = await crew.context('revise_brief', { ...same, content: '# Two' });
    expect(revised.brief).toMatchObject({ currentRevision: 2, versionCount: 2, current: { sizeBytes: 5 } });
    expect(await crew.context('revise_brief', { ...same, content: '# Three' })).toMatchObject(
      refusal('revision_conflict'),
    );

    expect(await crew.readContext('read_brief', { brief: { id, revision: 1 } })).toMatchObject({
      content: '# One\n',
      brief: created.version,
    });
    expect((await crew.readContext('read_brief', { brief: revised.brief })).content).toBe('# Two');
    expect((await crew.readContext('inspect_brief', { id })).version).toEqual(revised.version);
    expect((await crew.readContext('inspect_brief_revision', { brief: created })).version).toEqual(created.version);
    expect((await crew.readContext('list_briefs', { name })).briefs).toEqual([revised.brief]);
    expect(await crew.context('delete_brief', { brief: revised })).toEqual({ ok: true, deleted: true, id });
    expect(await crew.readContext('inspect_brief', { id })).toMatchObject(refusal('brief_not_found'));
  });

  test.each([
    ['text/plain', 'é'.repeat(16_385), refusal('invalid_request', /32770 bytes/)],
    ['text/plain', 'a\0b', refusal('invalid_request', /line 1 holds "\\u0000"/)],
    ['application/json', '{"a": 1,}', refusal('invalid_request', /not JSON: .*position 8/)],
    ['text/plain', `key: ghp_${'a'.repeat(36)}`, refusal('suspected_secret')],
  ])('refuse bad content (%#)', async (mediaType, content, refused) => {
    expect(await crew.context('create_brief', { name: 'Bad', mediaType, content })).toMatchObject(refused);
  });
});

describe('start_workflow', () => {
  const stage = twoStages[0];
  const contract = (jsonSchema: object) => ({
    outputContract: { kind: 'json', schema: { name: 'R', version: '1', jsonSchema } },
  });

  test.each([
    [{ stages: [stage] }, /stages: give 2 to 8/],
    [{ stages: Array(9).fill(stage) }, /stages: .*8/],
    [{ objective: ' ' }, /objective/],
    [{ stages: [stage, { ...stage, delay: 5 }] }, /stages\[1\].*"delay"/],
    [{ stages: [stage, { ...stage, deferral: { maxWaitSeconds: 604_801 } }] }, /maxWaitSeconds/],
    [{ stages: [stage, { ...stage, delayBeforeSeconds: 604_801 }] }, /delayBeforeSeconds/],
    [{ stages: Array(5).fill({ ...stage, delayBeforeSeconds: 604_800 }) }, /28 days/],
    [{ stages: Array(5).fill({ ...stage, prompt: 'x'.repeat(10_000) }) }, /limit is 49152/],
    [{ budget: { maxTurns: 121 } }, /may only lower.*120/],
    [contract({ type: 'array' }), /root/],
    [contract({ type: 'object', required: 'title' }), /required/],
    [contract({ type: 'object', description: 'x'.repeat(16_384) }), /limit is 16384/],
  ])('refuses a bad plan (%#)', async (fields, message) => {
    const reply = await crew.work('start_workflow', { agent: await crew.agent(), ...plan, ...fields });
    expect(reply).toMatchObject(refusal('invalid_request', message));
  });

  test.each([
    [{ model: 'strong' }, refusal('model_unavailable', /config\.yaml:\nmodels:\n {2}strong: /)],
    [{ model: 'bare' }, refusal('model_unavailable', /apiKey: "\$\{\{ secrets\.OPENAI_API_KEY/)],
    [{ skills: ['tone'] }, refusal('capability_unavailable', /skills\/tone\/SKILL\.md/)],
    [{ connections: [{ name: 'files' }] }, refusal('capability_unavailable', /connections:\n {2}files: /)],
  ])('says what to add for %j', async (fields, refused) => {
    expect(await crew.work('start_workflow', { agent: await crew.agent(fields), ...plan })).toMatchObject(refused);
  });

  test('refuses an Agent or Briefs that it cannot freeze, and leaves nothing behind', async () => {
    const agent = await crew.agent();
    const start = (fields: object) => crew.work('start_workflow', { agent, ...plan, ...fields });
    const briefs = await Promise.all([1, 2, 3].map(() => crew.brief('x'.repeat(30_000))));
    expect(await start({ agent: nobody })).toMatchObject(refusal('agent_not_found'));
    expect(await start({ agent: { ...agent, revision: 2 } })).toMatchObject(refusal('revision_conflict'));
    expect(await start({ briefs: [{ id: briefs[0].brief.id, revision: 2 }] })).toMatchObject(
      refusal('brief_unavailable'),
    );
    expect(await start({ briefs })).toMatchObject(refusal('brief_context_too_large', /90000 bytes/));
    expect(await start({ briefs: [briefs[0]], budget: { maxInputTokens: 9000 } })).toMatchObject(
      refusal('brief_context_too_large'),
    );
    expect((await crew.readWork('list_workflows', { agentId: agent.id })).workflows).toEqual([]);
    expect(await crew.context('delete_brief', { brief: briefs[0] })).toMatchObject({ deleted: true });
    expect(await crew.readWork('list_workflows', { agentId: nobody.id })).toMatchObject(refusal('agent_not_found'));
  });

  test('starts once for twenty requests with one key', async () => {
    const [agent, objective] = [await crew.agent(), unique('objective')];
    const calls = model.script(objective, 'Done.');
    const request = { agent, objective, stages: Array(8).fill(stage), requestKey: unique('key') };
    const replies = await Promise.all(Array.from({ length: 20 }, () => crew.work('start_workflow', request)));
    expect(replies.filter(({ created }) => created)).toHaveLength(1);
    expect(new Set(replies.map(({ workflow }) => workflow.workflowId)).size).toBe(1);
    expect((await crew.ended(replies[0].workflow)).completedStages).toBe(8);
    expect(calls).toHaveLength(8);
  });
});

test('a direct Run starts once for twenty requests with one key, and its key then fits no other', async () => {
  const message = unique('question');
  const calls = model.script(message, 'Done.');
  const request = { agent: await crew.agent(), message, requestKey: unique('key') };
  const replies = await Promise.all(Array.from({ length: 20 }, () => crew.work('run', request)));
  expect(replies.filter(({ created }) => created)).toHaveLength(1);
  const { runId } = (await crew.runEnded(replies[0].run.runId)).run;
  replies.push(await crew.work('run', request));
  expect(replies.map(({ run }) => run.runId)).toEqual(Array(21).fill(runId));
  expect(await crew.work('run', { ...request, message: 'Other.' })).toMatchObject(refusal('idempotency_conflict'));
  expect(calls).toHaveLength(1);
});
