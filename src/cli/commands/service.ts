import { type Command, Option } from 'commander';
import { roles } from '../../host/environment.js';
import { positiveInteger } from '../option-values.js';

export function addServiceCommands(program: Command): void {
  program
    .command('mcp')
    .description('serve MCP over stdio; runs go on after the host exits')
    .action(async () => (await import('../bridge.js')).bridge());
  program
    .command('serve')
    .description('run the service in the foreground')
    .addOption(new Option('--role <role>', 'a gateway takes calls, a worker runs steps').choices(roles).default('all'))
    .action(async ({ role }) => (await import('../../host/serve.js')).serve(role));
  program
    .command('status')
    .description('say whether the service runs, and where; starts nothing')
    .option('--json', 'print JSON')
    .action(async (options) => (await import('../status.js')).status(options));
  program
    .command('stop')
    .description('stop the service; runs resume at its next start')
    .option('--drain <duration>', 'how long running effects may take to finish', '30s')
    .action(async (options) => (await import('../stop.js')).stop(options));
  program
    .command('audit')
    .description('list who changed the catalog, Agents, schedules and tokens, or deleted a run')
    .option('--limit <count>', 'how many, newest first', positiveInteger, 50)
    .option('--json', 'print JSON')
    .action(async (options) => (await import('../audit.js')).audit(options));
  program
    .command('doctor')
    .description('check Temporal, the store, the configuration, schedules, models and connections')
    .option('--json', 'print JSON')
    .action(async (options) => (await import('../doctor.js')).doctor(options));
}
