import { report, timesInTurns } from '../measure.mjs';
import { commandChain, fanOut, Rig, times } from '../rig.mjs';
import { startInstantModel } from './features.mjs';

const rounds = { rounds: 7 };
const gate = { name: 'gate', steps: [{ approve: 'Go on?' }] };

/** Each entry makes what its call needs, and gives the call. Only the call is timed. */
function callsOn(rig, { small, large, agent }) {
  let serial = 0;
  const started = async (workflowKey) => (await rig.pm('start', { workflowKey, waitSeconds: 60 })).run.runUlid;
  const pm = (action, args) => ['pm_workflow', { action, ...args }];
  const gc = (action, args) => ['gc_workflow', { action, ...args }];
  const crew = (tool, kind, fields) => [`crewhelm_${tool}`, { operation: { kind, ...fields } }];
  const stages = times(2, () => ({ name: 'Stage', prompt: 'Go on.' }));
  const staged = async () => {
    const { workflow } = await rig.call(
      ...crew('change_work', 'start_workflow', { agent, objective: 'Finish.', stages }),
    );
    await rig.pm('get_run', { runUlid: workflow.runUlid, waitSeconds: 60 });
    return workflow;
  };
  const reads = (size, runUlid) => ({
    [`get_run, ${size}`]: () => pm('get_run', { runUlid }),
    [`get_run with steps, ${size}`]: () => pm('get_run', { runUlid, includeSteps: true, includeWaits: true }),
    [`events with payloads, ${size}`]: () => pm('events', { runUlid, includePayload: true }),
    [`show, ${size}`]: () => gc('show', { id: runUlid }),
    [`detail, ${size}`]: () => gc('detail', { id: runUlid }),
    [`context, ${size}`]: () => gc('context', { id: runUlid }),
  });
  return {
    help: () => pm('help'),
    list: () => pm('list'),
    get: () => pm('get', { workflowKey: 'chain-8' }),
    'validate, 8 steps': () => pm('validate', { definitionJson: commandChain(8) }),
    'validate, 2,000 steps': () => pm('validate', { definitionJson: commandChain(2000) }),
    save_definition: () =>
      pm('save_definition', { definitionJson: commandChain(8, `saved-${Date.now()}-${serial++}`) }),
    test_definition: () => pm('test_definition', { definitionJson: commandChain(8) }),
    start: () => pm('start', { workflowKey: 'chain-8', waitSeconds: 60 }),
    rerun: () => pm('rerun', { sourceRunUlid: small, waitSeconds: 60 }),
    list_runs: () => pm('list_runs'),
    cancel: async () => pm('cancel', { runUlid: await started('gate') }),
    retry_step: async () =>
      pm('retry_step', { runUlid: await started('failing'), stepKey: 'exit', expectedAttempt: 1, waitSeconds: 60 }),
    delete_run: async () => pm('delete_run', { runUlid: await started('chain-8'), reason: 'Measured.' }),
    ...reads('8 steps', small),
    ...reads('5,000 items', large),
    run: () => gc('run', { workflow: 'chain-8' }),
    resume: async () => gc('resume', { id: await started('halting') }),
    wait: () => gc('wait', { id: small }),
    list_workflows: () => gc('list_workflows'),
    list_executions: () => gc('list_executions'),
    report: () => gc('report'),
    repair_stale: () => gc('repair_stale'),
    prune: () => gc('prune', { dry_run: true }),
    start_workflow: () => crew('change_work', 'start_workflow', { agent, objective: 'Finish.', stages }),
    inspect_workflow: async () => crew('inspect_work', 'inspect_workflow', { workflowId: (await staged()).workflowId }),
    'list_workflows (staged)': () => crew('inspect_work', 'list_workflows'),
    create_brief: () =>
      crew('change_context', 'create_brief', {
        name: `Brief ${Date.now()} ${serial++}`,
        mediaType: 'text/plain',
        content: 'x '.repeat(15_000),
      }),
  };
}

export default async function actions(use) {
  const model = await use(startInstantModel());
  const rig = await use(new Rig({ config: { models: { default: model.config } } }).start());
  const http = await rig.connect('http');
  const small = (await (await rig.saved(commandChain(8)))()).runUlid;
  const large = (await (await rig.saved(fanOut(5000, { set: '${{ item }}' })))()).runUlid;
  const failing = { name: 'failing', steps: [{ id: 'exit', shell: 'exit 1' }] };
  for (const definition of [gate, failing, { name: 'halting', steps: [{ halt: 'Look.' }] }])
    await rig.saved(definition);
  const { agent } = await rig.call('crewhelm_change_agents', {
    operation: { kind: 'create', name: 'Bench', instructions: 'Answer.' },
  });

  for (const [name, prepare] of Object.entries(callsOn(rig, { small, large, agent }))) {
    const prepared = [];
    while (prepared.length < 2 * rounds.rounds) prepared.push(await prepare());
    const through = (client) => () => client.call(...prepared.pop());
    report.within(`${name}: stdio`, await timesInTurns({ ...rounds, warmUp: 0 }, through(rig), through(http)), 'HTTP');
  }
  for (const args of [['runs'], ['show', small], ['show', large], ['logs', small], ['run', 'chain-8'], ['doctor']]) {
    const name = `\`holdfast ${args.join(' ').replace(small, '<8 steps>').replace(large, '<5,000 items>')}\``;
    report.within(
      name,
      await timesInTurns(
        rounds,
        () => rig.cli(...args),
        () => rig.cli('--version'),
      ),
      '`--version`',
    );
  }
}
