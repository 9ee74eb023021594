import { addSchedule, listSchedules, pauseSchedule, removeSchedule } from '../service/schedules/schedules.js';
import { action } from './actions.js';
import { object, text } from './arguments.js';

const schedule = text().describe("A schedule's name.");

function pausing(summary: string, paused: boolean) {
  return action({
    summary,
    access: 'full',
    args: { schedule },
    examples: [{ schedule: 'nightly' }],
    run: async (args, { service, caller }) => ({
      schedule: await pauseSchedule(service, caller, args.schedule, paused),
    }),
  });
}

export const scheduleActions = {
  schedule_add: action({
    summary: 'Run a workflow on a timetable.',
    guidance:
      'Give cron (five fields, with timezone, default UTC) or every (such as 15m). A tick is skipped while the last run is running or waiting; missed ticks run once.',
    access: 'full',
    args: {
      schedule,
      workflow: text(4096),
      params: object.optional(),
      cron: text().optional(),
      every: text().optional(),
      timezone: text().optional(),
    },
    examples: [{ schedule: 'nightly', workflow: 'backup', cron: '0 3 * * *', timezone: 'Europe/Paris' }],
    run: async ({ schedule: name, params: inputs, ...rest }, { service, caller }) => ({
      schedule: await addSchedule(service, caller, { ...rest, name, inputs }),
    }),
  }),

  schedule_list: action({
    summary: 'List the schedules, each with its next time and how its last tick went.',
    access: 'full',
    args: {},
    examples: [{}],
    run: async (_args, { service }) => ({ schedules: await listSchedules(service) }),
  }),

  schedule_pause: pausing('Start no more runs of a schedule until it is resumed.', true),
  schedule_resume: pausing('Let a paused schedule tick again.', false),

  schedule_remove: action({
    summary: 'Remove a schedule. Its runs stay.',
    access: 'full',
    args: { schedule },
    examples: [{ schedule: 'nightly' }],
    async run(args, { service, caller }) {
      await removeSchedule(service, caller, args.schedule);
      return { removed: args.schedule };
    },
  }),
};
