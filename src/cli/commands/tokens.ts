import { type Command, Option } from 'commander';
import { accessLevels } from '../../service/access.js';

const tokens = () => import('../tokens.js');

export function addTokenCommands(program: Command): void {
  const token = program
    .command('token')
    .description('manage named tokens; with HOLDFAST_DATABASE_URL this needs no service');
  token
    .command('create')
    .description('print a new token, this once')
    .argument('<name>')
    .addOption(new Option('--access <level>', 'what it may do').choices(accessLevels).makeOptionMandatory())
    .option('--json', 'print JSON')
    .action(async (name, options) => (await tokens()).create(name, options));
  token
    .command('list')
    .description('list the tokens by name')
    .option('--json', 'print JSON')
    .action(async (options) => (await tokens()).list(options));
  token
    .command('revoke')
    .description('revoke a token at once')
    .argument('<name>')
    .action(async (name) => (await tokens()).revoke(name));
}
