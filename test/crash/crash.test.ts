import { describe, expect, test } from 'vitest';
import { hasPostgres } from '../support/postgres.js';
import { crashTrial, type TrialOptions } from './trial.js';

/** Set by `npm run crash`. */
const longForm: TrialOptions[] | undefined = process.env.CRASH_TRIALS && JSON.parse(process.env.CRASH_TRIALS);
const shortForm: TrialOptions[] = [
  { seed: '1', store: 'sqlite', runs: 39, kills: 4 },
  ...(hasPostgres ? [{ seed: '1', store: 'postgres', runs: 39, kills: 7 } as const] : []),
];

describe('under kills and freezes', { timeout: longForm ? 0 : 240_000 }, () => {
  test.each(longForm ?? shortForm)('nothing is lost, repeated, hidden or left running on $store', async (options) => {
    const { figures, violations } = await crashTrial(options);
    if (longForm) process.stdout.write(`${JSON.stringify({ ...figures, violations: violations.length }, null, 2)}\n`);
    expect(violations).toEqual([]);
    expect(figures.completed + figures.cancelled).toBe(options.runs);
  });

  test.skipIf(longForm)('the audit fails a build with no journal', async () => {
    const load = { runs: 20, kills: 3, workloads: ['commands', 'fanout'] };
    const { violations } = await crashTrial({ seed: '1', store: 'sqlite', withoutJournal: true, ...load });
    expect(violations).toContainEqual(expect.stringMatching(/^repeated: /));
  });
});
