import type { Command } from 'commander';

export function addConsoleCommands(program: Command): void {
  program
    .command('console')
    .description('print a one-time link that signs you in to the web console')
    .argument('[run]', 'the run whose page the link opens')
    .option('--json', 'print JSON')
    .action(async (run, options) => (await import('../console-link.js')).printConsoleLink(run, options));
}
