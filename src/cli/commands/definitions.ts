import type { Command } from 'commander';

export function addDefinitionCommands(program: Command): void {
  program
    .command('validate')
    .description('check definitions offline; files given together resolve each other as children')
    .argument('<files...>')
    .option('--json', 'print JSON')
    .action(async (files, options) => (await import('../validate.js')).validate(files, options));
}
