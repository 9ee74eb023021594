import { styleText } from 'node:util';
import Table from 'cli-table3';
import { oneLine } from './terminal.js';

const statusColours = new Map<string, 'green' | 'red' | 'yellow' | 'cyan' | 'dim'>([
  ['completed', 'green'],
  ['ok', 'green'],
  ['failed', 'red'],
  ['blocked', 'red'],
  ['waiting', 'yellow'],
  ['running', 'cyan'],
  ['skipped', 'dim'],
  ['cancelled', 'dim'],
]);

/** Colours `text` as befits the status, where the stream is a terminal. */
export function tinted(status: string, text: string, stream: NodeJS.WriteStream): string {
  const colour = statusColours.get(status);
  return colour ? styleText(colour, text, { stream }) : text;
}

const cellChars = 120;
const borders =
  'top top-mid top-left top-right bottom bottom-mid bottom-left bottom-right left left-mid mid mid-mid right right-mid middle';

/** One line for each row. A column with nothing in it is left out. */
export function printTable(
  head: string[],
  rows: (string | null | undefined)[][],
  { lastColumnChars = cellChars } = {},
): void {
  const columns = head.flatMap((title, index) => (rows.some((row) => row[index]) ? { title, index } : []));
  const table = new Table({
    chars: Object.fromEntries(borders.split(' ').map((name) => [name, ''])),
    style: { 'padding-left': 0, 'padding-right': 2, head: [], border: [] },
  });
  table.push(columns.map(({ title }) => title));
  for (const row of rows) {
    const cells = columns.map(({ title, index }) => {
      const text = oneLine(row[index] ?? '', index === head.length - 1 ? lastColumnChars : cellChars);
      return title === 'STATUS' ? tinted(text, text, process.stdout) : text;
    });
    table.push(cells);
  }
  for (const line of table.toString().split('\n')) console.log(line.trimEnd());
}
