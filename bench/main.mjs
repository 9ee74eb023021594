// Usage: npm run bench [-- SCENARIO...]. It prints a Markdown table; docs/performance.md explains the method.
import { cpus, totalmem } from 'node:os';
import { report } from './measure.mjs';
import { using } from './rig.mjs';

const usual = ['commands', 'untuned', 'floors', 'features', 'start-up', 'growth', 'many-runs', 'recovery'];
const onRequest = ['parked', 'herd', 'failover', 'actions'];
const chosen = process.argv.length > 2 ? process.argv.slice(2) : usual;

const unknown = chosen.find((name) => ![...usual, ...onRequest].includes(name));
if (unknown) {
  console.error(`There is no scenario "${unknown}". There are: ${[...usual, ...onRequest].join(', ')}.`);
  process.exit(2);
}

console.log(
  `${cpus().length} x ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}\n`,
);
report.header();
for (const name of chosen) await using((await import(`./scenarios/${name}.mjs`)).default);
