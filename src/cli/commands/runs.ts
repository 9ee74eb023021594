import { type Command, Option } from 'commander';
import { duration, positiveInteger, someText } from '../option-values.js';
import { withAudit, withFollowing, withInputs } from './options.js';

const statuses = ['pending', 'running', 'waiting', 'blocked', 'failed', 'completed', 'cancelled'];

function withStartOptions(command: Command): Command {
  return withFollowing(withInputs(command)).option(
    '--request-id <id>',
    'the same id and arguments never start a second run',
  );
}

function withFilters(command: Command): Command {
  return command
    .addOption(new Option('--status <status>', 'only runs with this status').choices(statuses))
    .option('--workflow <key>', 'only runs of this workflow', someText)
    .option('--since <duration>', 'only runs started within this time, such as 12h', duration)
    .option('--idle <duration>', 'only runs that have had their status for at least this time', duration)
    .option('--category <category>', 'only runs stopped by this kind of error, such as timeout', someText)
    .option('--error <text>', 'only runs whose error message holds this text, in any case', someText);
}

const inBulk = (command: Command) =>
  withAudit(withFilters(command.argument('[runs...]'))).option('--dry-run', 'list the runs and change nothing');

export function addRunCommands(program: Command): void {
  withStartOptions(program.command('run'))
    .description('run a file or a named workflow: progress on stderr, the result on stdout')
    .argument('<file|key>', "a definition's file, or KEY or KEY@VERSION")
    .option('--context <ref>', 'one run of the workflow may be active in each context')
    .action(async (target, options) => (await import('../run.js')).run(target, options));
  withFilters(program.command('runs'))
    .description('list runs, newest first')
    .option('--children', 'list child runs too')
    .option('--limit <count>', 'how many', positiveInteger, 20)
    .option('--json', 'print JSON')
    .action(async (options) => (await import('../runs.js')).runs(options));
  program
    .command('show')
    .description("show a run's steps, errors, open waits and result")
    .argument('<run>')
    .option('--json', 'print JSON')
    .action(async (run, options) => (await import('../show.js')).show(run, options));
  program
    .command('logs')
    .description("print what a run's steps write, until it stops or needs a callback or a person")
    .argument('<run>')
    .argument('[step]', 'an id, or a path such as deploy[3].done')
    .option('--no-follow', 'print what there is and leave')
    .option('--json', 'print what there is as JSON and leave')
    .action(async (run, step, options) => (await import('../logs.js')).logs(run, step, options));
  program
    .command('events')
    .description('list what has happened to a run, with its callbacks and decisions')
    .argument('<run>')
    .option('--limit <count>', 'how many of the newest', positiveInteger, 100)
    .option('--json', 'print JSON')
    .action(async (run, options) => (await import('../events.js')).events(run, options));

  inBulk(program.command('retry'))
    .description('repeat what stopped these runs, or those that match the filters')
    .option('--step <step>', 'retry only this step')
    .addOption(new Option('--from-step <step>', 'repeat the run from this top-level step').conflicts('step'))
    .option('--force', 'go on although the `finally` steps have run')
    .addOption(new Option('--wait', 'follow one run as `run` does; of several, say how each ends').conflicts('dryRun'))
    .action(async (runs, options) => (await import('../recovery.js')).retry(runs, options));
  inBulk(program.command('cancel'))
    .description('cancel these runs, or those that match the filters, with their children')
    .action(async (runs, options) => (await import('../recovery.js')).cancel(runs, options));
  withStartOptions(program.command('rerun'))
    .description("start a new run of an ended run's frozen definition, with its inputs unless you change them")
    .argument('<run>')
    .action(async (run, options) => (await import('../run.js')).rerun(run, options));
  withAudit(program.command('delete'))
    .description('delete a stopped run for good, with its children, Temporal histories and sessions')
    .argument('<run>')
    .option(
      '--keep-sessions',
      'keep the sessions that it launched, and their worktrees, until `holdfast session delete`',
    )
    .action(async (run, options) => (await import('../recovery.js')).deleteRun(run, options));
}
