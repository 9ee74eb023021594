import type { Command } from 'commander';
import { withAudit } from './options.js';

export function addDefinitionCommands(program: Command): void {
  program
    .command('list')
    .description('list the workflows that run by name, and the Agents')
    .option('--json', 'print JSON')
    .action(async (options) => (await import('../catalog.js')).listCatalog(options));
  program
    .command('validate')
    .description(
      'check definitions, Agents and user tools offline; files given together resolve each other as children',
    )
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
    withAudit(program.command(name), { needsReason: true })
      .description(description)
      .argument('<key@version>')
      .action(async (version, options) => (await import('../retirement.js')).setLifecycle(action, version, options));
  }
}
