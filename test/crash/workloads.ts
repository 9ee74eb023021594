import { join } from 'node:path';
import type { Json } from '../support/mcp-client.js';

/* A step's id tells the audit what it is: `once…` must never be repeated unasked, and `safe…` may be. */

export const commandLog = 'commands';
export const lingerFile = 'linger';

/** Definitions by name. Every effect leaves a mark in `folder` or at `url`, outside the service. */
export function workloadsOf(folder: string, url: string): Record<string, Json> {
  const mark = (what: string) =>
    `echo "$HOLDFAST_RUN_ID $HOLDFAST_IDEMPOTENCY_KEY ${what} $$" >> ${join(folder, commandLog)}`;
  const script = (work: string) => `${mark('start')}; ${work}; ${mark('end')}; printf %s "$HOLDFAST_IDEMPOTENCY_KEY"`;
  const once = (name: string, work = 'true') => ({ id: `once_${name}`, shell: script(work) });
  const safe = (name: string, work = 'true') => ({ id: `safe_${name}`, shell: script(work), idempotent: true });
  const request = (id: string, method: string, ms: number) => ({
    id,
    http: { method, url: `${url}/work?ms=${ms}`, json: { run: '${{ run.id }}' } },
  });
  const tool = (name: string, ms: number) => {
    const id = `once_${name}`;
    return { id, tool: 'mock.work', with: { file: join(folder, `\${{ run.id }}:${id}`), ms } };
  };
  const subscribe = (id: string) => {
    const json = { run: '${{ run.id }}', wait: `\${{ callbacks.${id}.id }}`, url: `\${{ callbacks.${id}.url }}` };
    return { id: `once_subscribe_${id}`, http: { method: 'POST', url: `${url}/subscribe`, json } };
  };
  const graphCommand = (key: string, work: string, needs: string[]) => {
    const inputs = { command: script(work) };
    const outputs = { said: '$.normalized.stdout' };
    return { key, name: key, kind: 'tool', needs, tool: { id: 'command', action: 'run' }, inputs, outputs };
  };
  const graph = (key: string, inputs: object, steps: Json[]) => {
    return { schemaVersion: 1, workflow: { key, name: key, version: '1.0.0', inputs, steps } };
  };
  const failsAtFirst = `mkdir ${folder}/failed-$HOLDFAST_RUN_ID 2>/dev/null && exit 3`;

  const pipelines = {
    commands: { steps: [once('a'), safe('b'), once('c', 'sleep 0.6'), safe('d', 'sleep 0.3'), once('e')] },
    tools: {
      steps: [
        request('once_post', 'POST', 0),
        tool('quick', 0),
        request('safe_put', 'PUT', 300),
        tool('slow', 400),
        request('once_slow_post', 'POST', 400),
      ],
    },
    fanout: {
      steps: [{ each: 'range(6)', concurrency: 3, steps: [once('a', 'sleep ${{ item % 3 * 0.1 }}'), safe('b')] }],
    },
    loop: { steps: [{ repeat: 12, every: '10ms', steps: [once('a')] }], finally: [safe('clean_up')] },
    callbacks: { steps: [{ repeat: 2, steps: [subscribe('reply'), { id: 'reply', wait: {} }, once('a')] }] },
    deadline: {
      steps: [subscribe('reply'), { id: 'reply', wait: {}, timeout: '500ms', on_error: 'continue' }, once('a')],
    },
    race: {
      steps: [
        subscribe('reply'),
        { first: true, parallel: [{ id: 'reply', wait: {} }, once('linger', `tail -f ${join(folder, lingerFile)}`)] },
      ],
    },
    signalled: { steps: [once('a'), { id: 'signal', wait: {} }, once('b')] },
    gate: { steps: [once('a'), { id: 'gate', approve: 'Go on?' }, once('b')] },
    children: { steps: [{ parallel: [{ call: 'commands' }, { call: 'callbacks' }] }, once('a')] },
  };
  return {
    ...Object.fromEntries(Object.entries(pipelines).map(([name, lists]) => [name, { name, ...lists }])),
    blocking: graph('blocking', { item: { type: 'integer' } }, [
      graphCommand('once_a', 'true', []),
      graphCommand('once_b', failsAtFirst, ['once_a']),
    ]),
    graph: graph('graph', { items: { type: 'array', default: [1, 2] } }, [
      {
        key: 'children',
        name: 'Children',
        kind: 'subworkflow',
        workflow: { key: 'blocking', version: '1.0.0' },
        forEach: { items: '${workflow.inputs.items}', itemName: 'item', maxConcurrent: 2 },
      },
      graphCommand('once_a', 'sleep 0.2', ['children']),
    ]),
  };
}
