import type { Command } from 'commander';
import { withFollowing, withInputs } from './options.js';

export function addScheduleCommands(program: Command): void {
  const code = () => import('../schedules.js');
  const schedule = program.command('schedule').description('run workflows on a timetable');
  const command = (usage: string, description: string) =>
    schedule.command(usage).description(description).option('--json', 'print JSON');

  withInputs(
    command('add <name> <workflow>', 'schedule a workflow, given as for `run`; it is read afresh at each tick'),
  )
    .option('--cron <expression>', 'minute, hour, day, month and weekday, such as "0 9 * * 1-5"')
    .option('--timezone <name>', 'the time zone of --cron (default: UTC)')
    .option('--every <duration>', 'an interval counted from now, such as 15m')
    .action(async (name, workflow, options) => (await code()).add(name, workflow, options));
  command('list', 'list the schedules, with how the last tick of each went').action(async (options) =>
    (await code()).list(options),
  );
  withFollowing(schedule.command('run <name>'))
    .description('start its run now, as a tick would, and follow it')
    .action(async (name, options) => (await import('../run.js')).runSchedule(name, options));
  const changes = {
    pause: 'start no more runs until the schedule is resumed',
    resume: 'let a paused schedule tick again',
  };
  for (const [verb, description] of Object.entries(changes)) {
    command(`${verb} <name>`, description).action(async (name, options) => (await code()).change(verb, name, options));
  }
  command('remove <name>', 'remove a schedule; its runs stay').action(async (name, options) =>
    (await code()).remove(name, options),
  );
}
