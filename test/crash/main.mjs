// The long form of the crash suite. It runs under vitest, as the harness does everywhere.
import { spawnSync } from 'node:child_process';
import { InvalidArgumentError, Option, program } from 'commander';

function count(text) {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number above zero.');
}

const stores = ['sqlite', 'postgres'];
const { store, ...options } = program
  .name('npm run crash --')
  .description('Runs a mixed load while processes are killed and frozen, and audits it against an outside ledger.')
  .addOption(new Option('--store <name>', 'the store (default: each in turn)').choices(stores))
  .option('--seed <text>', 'fixes the load and the faults, though not their timing', '1')
  .option('--runs <count>', 'runs to start', count, 1000)
  .option('--kills <count>', 'kills; there is also one freeze for every four', count, 100)
  .option('--without-journal', 'run a build whose journal forgets, which must fail')
  .parse()
  .opts();

const trials = (store ? [store] : stores).map((name) => ({ ...options, store: name }));
// The MCP client leaves a listener on one signal for each call, and Node would warn of every one.
const env = { ...process.env, NODE_NO_WARNINGS: '1', CRASH_TRIALS: JSON.stringify(trials) };
process.exit(spawnSync('npx', ['vitest', 'run', 'test/crash'], { env, stdio: 'inherit' }).status ?? 1);
