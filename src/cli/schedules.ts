import type { ScheduleView } from '../service/schedules/schedules.js';
import { type InputOptions, inputsOf } from './option-values.js';
import { callTool } from './service-client.js';
import { listingFaults } from './start-faults.js';
import { printTable } from './table.js';
import { oneLine, print, printJson } from './terminal.js';

type Options = { json?: boolean };
type AddOptions = Options & InputOptions & { cron?: string; every?: string; timezone?: string };

const call = <Fields>(verb: string, args: object = {}) =>
  callTool<Fields>('gc_workflow', { action: `schedule_${verb}`, ...args });

export async function add(name: string, workflow: string, options: AddOptions): Promise<void> {
  const { cron, every, timezone } = options;
  const args = { schedule: name, workflow, params: inputsOf(options), cron, every, timezone };
  report(
    await call<{ schedule: ScheduleView }>('add', args).catch(listingFaults(workflow, 'Nothing was scheduled.')),
    options,
  );
}

export async function change(verb: string, name: string, options: Options): Promise<void> {
  report(await call(verb, { schedule: name }), options);
}

function report({ schedule }: { schedule: ScheduleView }, { json }: Options): void {
  const next = schedule.next_at ? ` Its next tick is at ${nextText(schedule)}.` : '';
  if (json) printJson({ schedule });
  else print(`The schedule "${schedule.name}" (${timingText(schedule)}) is ${schedule.status}.${next}`);
}

function timingText(schedule: ScheduleView): string {
  return 'cron' in schedule ? `${schedule.cron} ${schedule.timezone}` : `every ${schedule.every}`;
}

/** On the clock that the schedule goes by. Swedish writes a time as ISO 8601 does. */
function nextText(schedule: ScheduleView): string | null {
  const timeZone = 'cron' in schedule ? schedule.timezone : 'UTC';
  return schedule.next_at && `${new Date(schedule.next_at).toLocaleString('sv', { timeZone })} ${timeZone}`;
}

export async function list({ json }: Options): Promise<void> {
  const { schedules } = await call<{ schedules: ScheduleView[] }>('list');
  if (json) return printJson({ schedules });
  if (schedules.length === 0) return print('No schedules. Add one with `holdfast schedule add`.');
  printTable(
    ['NAME', 'WORKFLOW', 'WHEN', 'STATUS', 'NEXT', 'LAST TICK', 'LAST RUN'],
    schedules.map((schedule) => {
      const { name, workflow, status, last_tick, last_run: run } = schedule;
      const lastRun = run && `${run.execution_id} ${run.status}`;
      return [name, workflow, timingText(schedule), status, nextText(schedule), last_tick?.outcome, lastRun];
    }),
  );
  for (const { name, message, last_tick } of schedules) {
    const problem = message ?? last_tick?.message;
    if (problem) print(`\n${name}: ${oneLine(problem, 2000)}`);
  }
}

export async function remove(name: string, { json }: Options): Promise<void> {
  await call('remove', { schedule: name });
  if (json) printJson({ removed: name });
  else print(`Removed the schedule "${name}". Its runs stay.`);
}
