#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { messageOf } from '../interpreter/failure.js';
import { serverInfo } from '../mcp/handshake.js';
import { Refusal } from '../service/refusal.js';
import { addConsoleCommands } from './commands/console.js';
import { addDecisionCommands } from './commands/decisions.js';
import { addDefinitionCommands } from './commands/definitions.js';
import { addRunCommands } from './commands/runs.js';
import { addScheduleCommands } from './commands/schedules.js';
import { addServiceCommands } from './commands/service.js';
import { addSessionCommands } from './commands/sessions.js';
import { addTokenCommands } from './commands/tokens.js';
import { note } from './terminal.js';

const refusedExitCode = 2;

const program = new Command('holdfast')
  .description('Durable workflows for AI agents: MCP in, Temporal underneath.')
  .version(serverInfo.version)
  .showHelpAfterError('Add --help to see the usage.')
  .exitOverride();

// A file in commands/ only declares its commands. Each action imports its code when it runs, which keeps start-up short.
const groups = {
  'Runs:': [addRunCommands, addScheduleCommands, addSessionCommands],
  'Decisions:': [addDecisionCommands, addConsoleCommands],
  'Catalog:': [addDefinitionCommands],
  'Service:': [addServiceCommands, addTokenCommands],
};
for (const [heading, adders] of Object.entries(groups)) {
  for (const addCommands of adders) addCommands(program.commandsGroup(heading));
}
program.helpCommand(true);

program.hook('preAction', async (_program, { registeredArguments: [first], processedArgs }) => {
  const [typed] = processedArgs;
  if (!typed || !['run', 'runs'].includes(first?.name() ?? '')) return;
  const { wholeRunId } = await import('./run-ids.js');
  processedArgs[0] = await (Array.isArray(typed) ? Promise.all(typed.map(wholeRunId)) : wholeRunId(typed));
});

// The reader has left, as `head` does.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
  process.exit();
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode && refusedExitCode);
  note(`holdfast: ${messageOf(error)}`);
  process.exit(error instanceof Refusal ? refusedExitCode : 1);
}
