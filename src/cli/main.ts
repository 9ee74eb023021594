#!/usr/bin/env node
import { Command } from 'commander';
import { serverInfo } from '../mcp/handshake.js';
import { Refusal } from '../service/refusal.js';
import { addDefinitionCommands } from './commands/definitions.js';
import { addServiceCommands } from './commands/service.js';

const program = new Command('holdfast')
  .description('Durable workflows for AI agents: MCP in, Temporal underneath.')
  .version(serverInfo.version)
  .showHelpAfterError('Add --help to see the usage.');

// A file in commands/ only declares its commands. Each action imports its code when it runs, which keeps start-up short.
for (const addCommands of [addServiceCommands, addDefinitionCommands]) addCommands(program);

// The reader has left, as `head` does.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
  process.exit();
});

try {
  await program.parseAsync();
} catch (error) {
  console.error(`holdfast: ${error instanceof Error ? error.message : error}`);
  process.exit(error instanceof Refusal ? 2 : 1);
}
