import { fileURLToPath } from 'node:url';

/** An entry for `connections` in config.yaml, with the tool `pm_review`. */
export const mockReview = {
  command: process.execPath,
  args: [fileURLToPath(new URL('./mock-review.mjs', import.meta.url))],
};
