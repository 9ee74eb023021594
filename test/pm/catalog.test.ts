import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import {
  child,
  command,
  gives,
  graph,
  graphRuns,
  post,
  refusal,
  takes,
  tool,
  unique,
  values,
  wait,
} from '../support/graph.js';
import { mockMcpStdio } from '../support/mock-mcp.js';
import { startService, useService } from '../support/service.js';
import { until } from '../support/until.js';

const service = useService();
const { pm, save, run, read, reaches, openWait, operator, clientWith } = graphRuns(service);

const saying = (word, fields = {}) => graph([], { ...gives({ word: ['string', word] }), ...fields });
const exact = ({ workflowKey, version, contentHash }) => ({ workflowKey, version, expectedContentHash: contentHash });
const names = ({ definitions }) => definitions.map(({ workflowKey, version }) => `${workflowKey}@${version}`);
const started = async (args) => (await pm('start', { ...args, waitSeconds: 55 })).run;
const retire = (saved) => operator('delete_definition', { ...exact(saved), reason: 'Replaced.' });

describe.concurrent('the catalog', () => {
  test('lists by every filter, in semver order and in pages', async () => {
    const [packKey, capabilityKey] = [unique('pack'), unique('capability')];
    const [a, b] = [`${packKey}.a`, `${packKey}.b`];
    for (const version of ['1.9.0', '1.10.0', '1.2.0']) await save(saying(version, { key: a, version }), { packKey });
    const description = `Uses 100% of ${capabilityKey}`;
    await save(saying('b', { key: b, description, ...takes({ n: 'integer' }) }), {
      packKey,
      capabilityKey,
      sourceRelpath: 'b.yaml',
    });
    const listed = async (filter) => names(await pm('list', filter));
    const all = [`${a}@1.10.0`, `${a}@1.9.0`, `${a}@1.2.0`, `${b}@1.0.0`];
    expect(await listed({ packKey })).toEqual(all);
    expect(await listed({ workflowKey: a, lifecycleStatus: 'active', detail: 'summary' })).toEqual(all.slice(0, 3));
    expect(await listed({ packKey, latestOnly: true })).toEqual([all[0], all[3]]);
    expect(await listed({ capabilityKey })).toEqual([all[3]]);
    expect(await listed({ query: `100% OF ${capabilityKey}` })).toEqual([all[3]]);
    expect(await listed({ packKey, query: '_' })).toEqual([]);
    expect(await listed({ packKey, lifecycleStatus: 'retired' })).toEqual([]);

    const first = await pm('list', { packKey, limit: 3 });
    const second = await pm('list', { packKey, limit: 3, cursor: first.page.nextCursor });
    expect([...names(first), ...names(second)]).toEqual(all);
    expect([first.page.hasMore, second.page]).toEqual([true, { hasMore: false, nextCursor: null }]);
    expect(await service.pm('list', { cursor: 'next' })).toMatchObject(refusal('invalid_request', 'nextCursor'));

    const detail = {
      inputs: { n: { type: 'integer' } },
      outputs: { word: { type: 'string' } },
      sourceRelpath: 'b.yaml',
    };
    for (const field of Object.keys(detail)) expect(second.definitions[0]).not.toHaveProperty(field);
    expect((await pm('list', { capabilityKey, detail: 'full' })).definitions).toMatchObject([detail]);
    expect((await started({ workflowKey: a })).outputJson).toEqual({ word: '1.10.0' });
  });

  test('gets and starts by key and version, by hash, and gets by capability', async () => {
    const [definition, capabilityKey] = [saying('old'), unique('capability')];
    const { workflowKey, contentHash } = await save(definition, { capabilityKey });
    const newer = await save(saying('new', { key: workflowKey, version: '2.0.0' }));
    expect(contentHash).toMatch(/^sha256:[0-9a-f]{64}$/);
    for (const selector of [
      { workflowKey, version: '1.0.0' },
      { contentHash },
      { capabilityKey, lifecycleStatus: 'active' },
    ]) {
      expect((await pm('get', selector)).definition).toMatchObject({ contentHash, definitionJson: definition });
    }
    expect(await pm('validate', { capabilityKey })).toMatchObject({ valid: true, contentHash });
    expect((await started({ contentHash })).outputJson).toEqual({ word: 'old' });
    expect((await started({ workflowKey, version: '1.0.0', contentHash })).outputJson).toEqual({ word: 'old' });
    for (const [action, args, code, text] of [
      ['start', { workflowKey, version: '1.0.0', contentHash: newer.contentHash }, 'invalid_request', '@2.0.0'],
      ['start', { workflowKey, version: '3.0.0' }, 'not_found', '2.0.0 (active)'],
      ['start', { workflowKey: `${workflowKey}x` }, 'not_found', `Did you mean`],
      ['start', {}, 'invalid_request', 'workflowKey'],
      ['get', { workflowKey, lifecycleStatus: 'retired' }, 'not_found', 'active'],
      ['get', { contentHash: 'sha256:0' }, 'not_found', 'hash'],
    ]) {
      expect(await service.pm(action, args)).toMatchObject(refusal(code, text));
    }
  });

  test('validates one source, and saves nothing that is invalid', async () => {
    const definitionJson = graph([command('build', 'true', { timeuot: 5 })]);
    const definitionYaml = stringify(definitionJson);
    const line = definitionYaml.split('\n').findIndex((text) => text.includes('timeuot')) + 1;
    const diagnostics = [
      {
        severity: 'error',
        code: expect.any(String),
        message: expect.stringContaining('timeoutSeconds'),
        path: expect.stringContaining('steps[0]'),
        line,
        column: 7,
      },
    ];
    expect(await pm('validate', { definitionYaml })).toMatchObject({ valid: false, diagnostics });
    expect(await pm('validate', { definitionJson })).toMatchObject({ valid: false });
    for (const action of ['save_definition', 'test_definition']) {
      expect(await service.pm(action, { definitionYaml })).toMatchObject({
        ...refusal('invalid_definition'),
        diagnostics,
      });
      expect(await service.pm(action, { definitionYaml, definitionJson })).toMatchObject(refusal('invalid_request'));
    }
    expect(await service.pm('save_definition', { definitionJson })).toMatchObject(
      refusal('invalid_definition', 'At workflow.steps[0].timeuot'),
    );
    expect(await service.pm('validate')).toMatchObject(refusal('invalid_request', 'exactly one'));
    const workflowKey = definitionJson.workflow.key;
    expect((await pm('list', { workflowKey })).definitions).toEqual([]);
    expect((await pm('list_runs', { workflowKey })).runs).toEqual([]);
  });

  test('overwrites only with the current hash and the same provenance', async () => {
    const provenance = { packKey: 'pack', sourceRelpath: 'flows/a.yaml' };
    const original = saying('one');
    const { workflowKey: key, contentHash } = await save(original, provenance);
    expect(await pm('save_definition', { definitionJson: original })).toMatchObject({
      created: false,
      change: 'unchanged',
    });
    expect(await service.pm('save_definition', { definitionJson: original, packKey: 'other' })).toMatchObject(
      refusal('invalid_request', 'packKey'),
    );
    const attempt = (word, args) => service.pm('save_definition', { definitionJson: saying(word, { key }), ...args });
    const guard = { overwrite: true, expectedContentHash: contentHash };
    expect(await attempt('two', {})).toMatchObject(refusal('stale_hash', 'Raise the version'));
    expect(await attempt('two', { overwrite: true })).toMatchObject(refusal('invalid_request', 'together'));
    expect(await attempt('two', { ...guard, packKey: 'other' })).toMatchObject(refusal('invalid_request', 'packKey'));
    expect(await attempt('two', { ...guard, sourceRelpath: 'b' })).toMatchObject(
      refusal('invalid_request', 'sourceRelpath'),
    );

    const editors = await Promise.all(['two', 'three'].map((word) => attempt(word, { ...guard, ...provenance })));
    expect(editors.map((reply) => reply.change ?? reply.error.code).sort()).toEqual(['overwritten', 'stale_hash']);
    expect((await pm('get', { workflowKey: key })).definition).toMatchObject(editors.find(({ ok }) => ok).definition);
    expect((await pm('get', { contentHash })).definition.definitionJson).toEqual(original);
  });

  test('a version that a pack manages is locally managed once it is overwritten', async () => {
    const [folder, definition] = [join(service.work, unique('pack')), saying('packed')];
    const workflowKey = definition.workflow.key;
    mkdirSync(folder);
    writeFileSync(join(folder, 'pack.yaml'), stringify({ pack: 'shop', includes: [{ path: 'a.workflow.yaml' }] }));
    writeFileSync(join(folder, 'a.workflow.yaml'), stringify(definition));
    await service.cli(['import', folder]);
    const provenance = { packKey: 'shop', sourceRelpath: 'a.workflow.yaml' };
    const { definition: packed } = await pm('get', { workflowKey });
    expect(packed).toMatchObject({ ...provenance, managedBy: 'pack' });
    const guard = { overwrite: true, expectedContentHash: packed.contentHash, ...provenance };
    expect(await save(saying('edited', { key: workflowKey }), guard)).toMatchObject({
      ...provenance,
      managedBy: 'local',
    });
    expect(await service.cli(['import', folder])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('--overwrite'),
    });
  });

  test('a run and its rerun keep the revisions that were frozen at the start', async () => {
    const inner = saying('old child');
    const fields = (word) =>
      gives({ own: ['string', word], inner: ['string', '${steps.call.outputs.child.outputs.word}'] });
    const outer = graph([wait('hold'), child('call', inner)], fields('old parent'));
    const [savedInner, savedOuter] = [await save(inner), await save(outer)];
    const finish = async (waiting) => {
      await post((await openWait(waiting)).callbackUrl);
      return (await reaches(waiting, 'completed')).outputJson;
    };
    const first = await run(outer);
    await save(saying('new child', { key: inner.workflow.key }), {
      overwrite: true,
      expectedContentHash: savedInner.contentHash,
    });
    const edited = { ...outer, workflow: { ...outer.workflow, ...fields('new parent') } };
    await save(edited, { overwrite: true, expectedContentHash: savedOuter.contentHash });

    const frozen = { own: 'old parent', inner: 'old child' };
    expect(await finish(first)).toEqual(frozen);
    expect(await finish((await pm('rerun', { sourceRunUlid: first.runUlid })).run)).toEqual(frozen);
    expect(await finish(await run(edited))).toEqual({ own: 'new parent', inner: 'new child' });
    const detail = await read(first, { includeDefinition: true, includeDependencies: true, includeChildren: true });
    const dependencyRevisionsJson = { [`${inner.workflow.key}@1.0.0`]: savedInner.contentHash };
    expect(detail).toMatchObject({
      run: { dependencyRevisionsJson },
      definition: { contentHash: savedOuter.contentHash, definitionJson: outer },
      children: { runs: [{ dependencyRevisionsJson }] },
    });
  });

  test('anyone previews a retirement, an operator carries it out, and dependents block it', async () => {
    const inner = graph([wait('hold')]);
    const saved = await save(inner);
    const outer = graph([child('call', inner)]);
    const caller = await save(outer);
    const { runUlid } = await run(outer);
    const preview = (args = {}) => service.pm('delete_definition', { ...exact(saved), preview: true, ...args });
    expect(await preview()).toMatchObject({
      canRetire: false,
      blockers: expect.arrayContaining([
        { kind: 'definition', workflowKey: caller.workflowKey, version: '1.0.0' },
        expect.objectContaining({ kind: 'run', runUlid }),
      ]),
    });
    for (const audit of [{ reason: 'Old.' }, { actorHandle: 'pm' }, { clientRequestId: 'r' }]) {
      expect(await preview(audit)).toMatchObject(refusal('invalid_request', 'leave out'));
    }
    expect(await preview({ expectedContentHash: caller.contentHash })).toMatchObject(refusal('stale_hash'));
    for (const action of ['delete_definition', 'restore_definition']) {
      const claim = { ...exact(saved), reason: 'Old.', actorHandle: 'operator' };
      expect(await service.pm(action, claim)).toMatchObject(refusal('forbidden', 'Trusted operator identity'));
    }
    expect(await retire(caller)).toMatchObject(refusal('run_active', runUlid));
    await pm('cancel', { runUlid });
    await reaches({ runUlid }, 'cancelled');
    expect(await retire(saved)).toMatchObject(refusal('run_active', caller.workflowKey));
    expect(await retire(caller)).toMatchObject({ definition: { lifecycleStatus: 'retired' } });
    expect(await preview()).toMatchObject({ canRetire: true, blockers: [] });
  });

  test('a retired version keeps its runs, and neither starts nor reruns until it is restored', async () => {
    const older = await save(saying('older', { version: '0.9.0' }));
    const { workflowKey } = older;
    const saved = await save(saying('newer', { key: workflowKey }));
    const { runUlid } = await started({ workflowKey });
    await retire(saved);
    expect(names(await pm('list', { workflowKey }))).toEqual([`${workflowKey}@0.9.0`]);
    expect(names(await pm('list', { workflowKey, lifecycleStatus: 'retired' }))).toEqual([`${workflowKey}@1.0.0`]);
    expect((await read({ runUlid })).run.outputJson).toEqual({ word: 'newer' });
    expect((await started({ workflowKey })).outputJson).toEqual({ word: 'older' });
    expect(await service.pm('start', { workflowKey, version: '1.0.0' })).toMatchObject(refusal('retired', 'restore'));
    expect(await service.pm('start', { contentHash: saved.contentHash })).toMatchObject(refusal('retired'));
    expect(await service.pm('rerun', { sourceRunUlid: runUlid })).toMatchObject(refusal('retired'));
    await operator('restore_definition', { ...exact(saved), reason: 'Still needed.' });
    expect((await pm('rerun', { sourceRunUlid: runUlid, waitSeconds: 55 })).run.outputJson).toEqual({ word: 'newer' });
  });

  test('a start that a retirement overtakes is refused', async ({ onTestFinished }) => {
    const own = await startService();
    onTestFinished(() => own.stop());
    const marker = (name) => join(own.work, name);
    const { command: node, args } = mockMcpStdio();
    const held = `touch ${marker('asked')}; until [ -e ${marker('go')} ]; do sleep 0.02; done; exec ${node} ${args[0]}`;
    const calls = graphRuns(own);
    const saved = await calls.save(graph([tool('call', 'slow.echo', 'call')]));
    own.writeConfig({ connections: { slow: { command: '/bin/sh', args: ['-c', held] } } });
    const starting = own.pm('start', { workflowKey: saved.workflowKey });
    await until(() => existsSync(marker('asked')));
    await calls.operator('delete_definition', { ...exact(saved), reason: 'Faulty.' });
    writeFileSync(marker('go'), '');
    expect(await starting).toMatchObject(refusal('retired'));
    expect((await own.pm('list_runs')).runs).toEqual([]);
  });

  test('a file that has the name and version of a retired definition runs, and runs again', async () => {
    const name = unique('moved');
    const pipeline = (word) => ({ name, version: '1.0.0', steps: [{ set: word }] });
    await retire(await save(pipeline('saved')));
    mkdirSync(join(service.home, 'workflows'), { recursive: true });
    writeFileSync(join(service.home, 'workflows', `${name}.yaml`), stringify(pipeline('file')));
    const { execution_id, result } = await service.gc('run', { workflow: name });
    expect(result).toBe('file');
    expect((await pm('rerun', { sourceRunUlid: execution_id, waitSeconds: 55 })).run.outputJson).toBe('file');
  });

  test('what is not installed is a warning, and refuses a start with all of it listed', async () => {
    const inner = graph([command('use', 'echo ${secrets.NOT_SET}')]);
    await save(inner);
    const absent = graph([]);
    const definitionJson = graph([tool('call', 'no_such_tool', 'get'), child('inner', inner), child('absent', absent)]);
    const codes = ['tool_missing', 'secret_missing', 'child_missing'];
    const diagnostics = (severity) => codes.map((code) => ({ code, severity }));
    expect(await pm('validate', { definitionJson })).toMatchObject({
      valid: true,
      diagnostics: diagnostics('warning'),
    });
    const { workflowKey } = await save(definitionJson);
    expect(await service.pm('start', { workflowKey })).toMatchObject({
      ...refusal('preflight_failed', new RegExp(`no_such_tool.*NOT_SET.*${absent.workflow.key}`, 's')),
      diagnostics: diagnostics('error'),
    });
    expect((await pm('list_runs', { workflowKey })).runs).toEqual([]);
  });

  test('a cycle of children, or a required input left unbound, is an error', async () => {
    const [a, b] = [unique(), unique()];
    const calling = (key, target) => graph([child('call', { workflow: { key: target, version: '1.0.0' } })], { key });
    await save(calling(a, b));
    expect(await service.pm('save_definition', { definitionJson: calling(b, a) })).toMatchObject(
      refusal('invalid_definition', a),
    );
    const needy = await save(graph([], { inputs: { city: { type: 'string', required: true } } }));
    const definitionJson = calling(b, needy.workflowKey);
    expect(await service.pm('save_definition', { definitionJson })).toMatchObject(
      refusal('invalid_definition', 'city'),
    );
  });

  test('each action is refused below its access level', async () => {
    const levels = ['view', 'use', 'full', 'operator'];
    const needs = {
      view: ['help', 'list', 'get', 'validate', 'delete_definition', 'get_run', 'list_runs', 'events'],
      use: ['start', 'rerun', 'input', 'advance', 'retry_step', 'cancel'],
      full: ['save_definition', 'test_definition', 'delete_run'],
      operator: ['restore_definition', 'override_wait'],
    };
    expect(Object.values(needs).flat().sort()).toEqual(Object.keys((await pm('help')).actions).sort());
    for (const [rank, level] of levels.entries()) {
      const client = await clientWith(level);
      for (const [needed, actions] of Object.entries(needs)) {
        for (const action of actions) {
          const isForbidden = (await client.pm(action)).error?.code === 'forbidden';
          expect(isForbidden, `${action} with ${level}`).toBe(rank < levels.indexOf(needed));
        }
      }
    }
  });
});

describe.concurrent('a definition as people type it', () => {
  const yaml = (body, version = '1.0.0') =>
    `schemaVersion: 1\nworkflow:\n  key: typed\n  name: Typed\n  version: ${version}\n${body}`;
  const tested = (definitionYaml) => pm('test_definition', { definitionYaml });
  const problems = async (definitionYaml) => (await pm('validate', { definitionYaml })).diagnostics;
  const script = yaml(`  steps:
    - key: script
      name: Script
      kind: tool
      tool: { id: command, action: run }
      inputs:
        command: |
          word=one
          printf '%s|' "$word"

          printf two
`);

  test('a number where text belongs is refused with its line and a hint', async () => {
    const quoteIt = (line) => [{ severity: 'error', line, message: expect.stringMatching(/quote/i) }];
    expect(await problems(yaml('  steps: []', '1.10'))).toMatchObject(quoteIt(5));
    expect(await problems(yaml('  steps: []\n  inputs: { tag: { type: string, default: 1.10 } }'))).toMatchObject(
      quoteIt(7),
    );
    expect(await service.pm('start', { workflowKey: 'typed', version: 1.1 })).toMatchObject(
      refusal('invalid_request', 'version'),
    );
  });

  test('text that a comment cuts short gets a warning', async () => {
    const cut = script.replace(/command: \|.*/s, 'command: echo issue #12 is fixed');
    expect(await problems(cut)).toMatchObject([
      { severity: 'warning', line: 12, message: expect.stringContaining('#12') },
    ]);
    expect(await problems(cut.replace('#12', '# 12'))).toEqual([]);
  });

  test('words and dates stay text, and anchors and merges resolve', async () => {
    const { run } = await tested(
      yaml(`  steps: []
  outputs: { first: &map { type: object }, second: *map }
  outputMappings:
    first: &words { Yes: no, on: off, 2026-01-02: 2026-01-02 }
    second: { <<: *words, on: Yes }
`),
    );
    const first = { Yes: 'no', on: 'off', '2026-01-02': '2026-01-02' };
    expect(run.outputJson).toEqual({ first, second: { ...first, on: 'Yes' } });
  });

  test('line ends, a byte-order mark, a document marker and comments change neither hash nor result', async () => {
    const variants = [script, script.replaceAll('\n', '\r\n'), `\uFEFF${script}`, `---\n# A note.\n${script}`];
    const replies = await Promise.all(variants.map(tested));
    expect(new Set(replies.map(({ run }) => run.workflowContentHash)).size).toBe(1);
    expect(replies.map(({ stepResults }) => stepResults[0].outputJson.stdout)).toEqual(Array(4).fill('one|two'));
  });

  test.for([
    ['a tab', script.replace('    - key', '\t- key'), 7, /tab/i],
    ['an alias that contains itself', yaml('  steps: &loop [*loop]'), 6, /its own anchor/],
    ['a NUL in a name', script.replace('Typed', '"Typed\\0"'), 4, /NUL/],
    ["a user tool's manifest", 'schemaVersion: 1\nactions: []', 1, /holdfast import/],
    ['a duplicate key', yaml('  steps: []\n  name: Again'), 7, /name/],
    ["a wait's option on a command", `${script}      waitsFor: { kind: workflow_input }`, 17, /waitsFor/],
  ])('%s gets a diagnostic with its line', async ([, text, line, message]) => {
    expect((await problems(text))[0]).toMatchObject({
      severity: 'error',
      line,
      message: expect.stringMatching(message),
    });
  });

  test('JSON text in place of an object is read as a file is', async () => {
    const definitionJson = JSON.stringify(graph([]), null, 2);
    expect(await pm('validate', { definitionJson: `\uFEFF${definitionJson}` })).toMatchObject({ valid: true });
    const twice = definitionJson.replace('"steps": []', '"steps": [],\n"steps": []');
    expect(await pm('validate', { definitionJson: twice })).toMatchObject({ valid: false, diagnostics: [{ line: 8 }] });
  });

  test('one past the size limit is refused with the limit', async () => {
    const [{ message }] = await problems(stringify(graph([values('big', { text: 'x'.repeat(2 ** 20) })])));
    expect(message).toContain('1 MiB');
  });
});
