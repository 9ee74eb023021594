import type { Command } from 'commander';

export function addDefinitionCommands(program: Command): void {
  program
    .command('validate')
    .description('check definitions offline; files given together resolve each other as children')
    .argument('<files...>')
    .option('--json', 'print JSON')
    .action(async (files, options) => (await import('../validate.js')).validate(files, options));
  program
    .command('import')
    .description('install definitions, user tools and Agents from files, folders and packs')
    .argument('<paths...>')
    .option('--overwrite', 'replace what is installed under the same name and version with other content')
    .option('--json', 'print JSON')
    .action(async (paths, options) => (await import('../import/import.js')).importPaths(paths, options));
  for (const [name, action, description] of [
    ['retire', 'delete_definition', 'keep a saved version from being started; its runs stay'],
    ['restore', 'restore_definition', 'make a retired version active again'],
  ] as const) {
    program
      .command(name)
      .description(description)
      .argument('<key@version>')
      .requiredOption('--reason <text>', 'why, for the record')
      .option('--as <handle>', 'who, for the record')
      .option('--json', 'print JSON')
      .action(async (version, options) => (await import('../retirement.js')).setLifecycle(action, version, options));
  }
}
