import type { Command } from 'commander';
import { json, pairs } from '../option-values.js';
import { withAudit } from './options.js';

const decisions = () => import('../decisions.js');

export function addDecisionCommands(program: Command): void {
  const onGate = (name: string, description: string) =>
    program
      .command(name)
      .description(description)
      .argument('<run>')
      .argument('[step]', 'needed when more than one gate is open')
      .option('-m, --comment <text>', 'a remark, which later steps can read')
      .option('--as <handle>', 'who decides; a gate may name who can')
      .option('--json', 'print JSON');

  onGate('approve', "approve a gate or an Agent's tool call")
    .option('--title <text>', 'change the title of a proposed pull request')
    .option('--body <text>', 'change its body')
    .option('--draft', 'make it a draft')
    .option('--no-draft', 'make it ready for review')
    .action(async (run, step, options) => (await decisions()).approve(run, step, options));
  onGate('reject', "reject a gate or an Agent's tool call").action(async (run, step, options) =>
    (await decisions()).reject(run, step, options),
  );
  onGate('answer', "answer a gate's questions; on a terminal it asks those that you leave out")
    .option('-a, --answer <id=value>', 'text, yes or no, an option, or options with commas between', pairs)
    .option('--text <id=words>', 'answer a question of any type in your own words', pairs)
    .action(async (run, step, options) => (await decisions()).answer(run, step, options));
  withAudit(program.command('override'), { needsReason: true })
    .description('settle a wait whose callback or person will not come')
    .argument('<run>')
    .argument('<step>')
    .argument('<outcome>')
    .option('--payload <json>', "the wait's payload", json)
    .action(async (run, step, outcome, options) => (await decisions()).override(run, step, outcome, options));
}
