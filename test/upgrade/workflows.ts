import { child, command, forEach, gate, gives, graph, loop, takes, values, wait } from '../support/graph.js';
import type { Json } from '../support/mcp-client.js';

/* What a saved home holds. Each stops somewhere else, and each has work left that shows what it remembered. */

const env = { LIFE: '${{ secrets.LIFE }}' };
const onceOpened = (otherwise: string) => ({ shell: `test "$LIFE" = after-opening || ${otherwise}; echo opened`, env });
const first = { id: 'first', shell: 'echo kept' };
const recall = { set: '${{ steps.first }}' };

const everyStep = [
  first,
  { id: 'slow', shell: 'sleep 0.3; seq 6000', parse: 'lines' },
  { id: 'site', http: { url: '${{ secrets.SITE_URL }}' } },
  { id: 'tool', tool: 'mock.echo', with: { n: 1 } },
  { tool: 'gc.retain', with: { key: 'saved', value: 7 } },
  { id: 'said', prompt: 'Say something.' },
  { sleep: '20ms' },
  { if: 'false', fail: 'Never.' },
  { id: 'arm', branch: [{ if: 'size(steps.slow) < 5', steps: [{ set: 'few' }] }, { steps: [{ set: 'many' }] }] },
  { shell: 'exit 3', retry: { attempts: 2, delay: '10ms' }, on_error: 'continue' },
  { shell: 'sleep 60', timeout: '300ms', on_error: 'continue' },
  { wait: {}, timeout: '50ms', on_error: 'continue' },
  { first: true, parallel: [{ sleep: '1h' }, { shell: 'sleep 60' }, { shell: 'sleep 0.2' }] },
  { id: 'child', call: 'small' },
  { id: 'passes', repeat: 140, steps: [{ shell: 'echo ${{ index }}' }] },
  { id: 'items', each: '[1, 2]', concurrency: 2, steps: [{ id: 'reply', wait: {} }] },
];

export const pipelines: Record<string, Json> = {
  small: { steps: [first] },
  everyStep: {
    steps: everyStep,
    finally: [{ shell: 'true' }],
    result:
      '${{ [steps.first, size(steps.slow), steps.site.body, steps.tool, steps.said, steps.arm, steps.child, steps.passes, steps.items.map(i, i.payload)] }}',
  },
  halted: { steps: [first, { halt: 'Look first.' }, recall] },
  failed: { steps: [first, { each: '[1]', steps: [onceOpened('exit 3')] }, recall], finally: [{ shell: 'true' }] },
  sleeping: { steps: [first, { sleep: '8s' }, recall] },
  repeatable: { steps: [first, { id: 'busy', ...onceOpened('sleep 60'), idempotent: true }, recall] },
  unrepeatable: { steps: [first, { id: 'busy', ...onceOpened('sleep 60') }, recall] },
  signalled: { steps: [first, { id: 'reply', wait: {} }, recall] },
  cancelled: { steps: [first, { wait: {} }], finally: [{ shell: 'true' }] },
  dispatching: { steps: [{ dispatch: 'helper', task: 'Use a tool.' }] },
};

const named = (key: string, steps: Json[], fields: Json = {}) => graph(steps, { key, ...fields });
const blocking = named(
  'saved.blocking',
  [command('work', onceOpened('exit 3').shell, { inputs: { env: { LIFE: '${secrets.LIFE}' } } })],
  takes({ item: 'integer' }),
);
const session = { action: 'launch_prompt', agentHandle: 'helper', prompt: 'Begin.' };
const turn = {
  kind: 'workflow_input',
  expected: ['sent'],
  sourceSessionUlid: '${steps.talk.outputs.session.sessionUlid}',
  sourceTurnClientRequestId: '${steps.talk.outputs.input.turnClientRequestId}',
};

export const userTool = {
  files: { 'count.sh': btoa(`cat >/dev/null; echo '{"ok": true, "data": 3}'`) },
  text: JSON.stringify({
    schemaVersion: 1,
    id: 'saved.user.count',
    revision: '1',
    name: 'Count',
    description: 'Counts.',
    files: [{ path: 'count.sh' }],
    process: { executable: 'sh', args: ['count.sh'] },
    limits: { timeoutSeconds: 30, maxInputBytes: 4096, maxResultBytes: 4096, maxLogBytes: 4096 },
    actions: [
      {
        id: 'count',
        path: ['count'],
        name: 'Count',
        description: 'Counts.',
        inputSchema: { type: 'object' },
        outputSchema: { type: 'integer' },
        execution: 'supported',
        sideEffects: 'read',
        retry: 'idempotent',
      },
    ],
  }),
};

export function graphs(userToolPin: Json): Record<string, Json> {
  const count = (key: string) => ({ key, kind: 'tool', tool: userToolPin, outputs: { n: '$.normalized.data' } });
  return {
    blocking,
    parent: named('saved.parent', [child('children', blocking, forEach('${workflow.inputs.items}', 'item'))], {
      inputs: { items: { type: 'array', default: [1, 2] } },
    }),
    looping: named(
      'saved.looping',
      [
        count('before'),
        wait('review', { waitsFor: { expected: ['good', 'bad'] }, outputs: { verdict: '$.normalized.input.outcome' } }),
        loop('again', '${steps.review.outputs.verdict}', ['good', 'bad'], { to: 'review', max: 3 }),
        gate('release'),
        count('after'),
        values('sum', { counts: ['${steps.before.outputs.n}', '${steps.after.outputs.n}'] }),
      ],
      gives({ counts: ['array', '${steps.sum.outputs.counts}'] }),
    ),
    talking: named(
      'saved.talking',
      [
        { key: 'talk', kind: 'session', session, detached: true },
        { key: 'join', kind: 'await_condition', waitsFor: turn },
        gate('go_on'),
        {
          key: 'more',
          kind: 'session',
          session: { action: 'input', sessionUlid: turn.sourceSessionUlid, prompt: 'Go on.' },
        },
      ],
      {},
    ),
  };
}
