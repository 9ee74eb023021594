import { join } from 'node:path';

/** An entry for `connections` in config.yaml, with the tool `pm_review`. */
export const mockReview = {
  command: process.execPath,
  args: [join(import.meta.dirname, 'mock-review.mjs')],
};
