import type { Command } from 'commander';
import { jsonObject, pairs } from '../option-values.js';

/* Groups of options that several commands take. */

export function withInputs(command: Command): Command {
  return command
    .option('-i, --input <name=value>', 'one input; a value that is not text is written as JSON', pairs)
    .option('--inputs <json>', 'inputs as one JSON object', jsonObject);
}

export function withFollowing(command: Command): Command {
  return command
    .option('--detach', 'print the run id and leave')
    .option('--json', 'print the run record')
    .addHelpText(
      'after',
      '\nExit code: 0 completed, 1 stopped otherwise, 2 refused. Ctrl-C detaches; the run goes on.',
    );
}

export function withAudit(command: Command, { needsReason = false } = {}): Command {
  return command
    .addOption(command.createOption('--reason <text>', 'why, for the record').makeOptionMandatory(needsReason))
    .option('--as <handle>', 'who, for the record')
    .option('--json', 'print JSON');
}
