import type { Command } from 'commander';
import { positiveInteger } from '../option-values.js';

export function addSessionCommands(program: Command): void {
  const session = program.command('session').description('list and delete the sessions of Agents');
  session
    .command('list')
    .description('list sessions, newest first')
    .option('--limit <count>', 'how many, up to 200', positiveInteger, 50)
    .option('--before <session>', 'only sessions older than this one')
    .option('--json', 'print JSON')
    .action(async (options) => (await import('../sessions.js')).listSessions(options));
  session
    .command('delete')
    .description('delete an idle session for good, and its worktree if that holds nothing')
    .argument('<session>')
    .option('--json', 'print JSON')
    .action(async (id, options) => (await import('../sessions.js')).deleteSession(id, options));
}
