import { existsSync } from 'node:fs';
import { expect } from 'vitest';
import { linesOf } from './graph.js';
import { isAlive } from './processes.js';
import { until } from './until.js';

/** A command whose grandchild ignores SIGTERM and, left alive, would write a marker. `file` is a free path. */
export function stubbornCommand(file: string) {
  const grandchild = `trap "" TERM; echo $$ > ${file}; sleep 40; touch ${file}.marker`;
  const started = () => until(() => Number(linesOf(file)[0]));
  return {
    text: `echo begun; (sh -c '${grandchild}' & wait) & wait`,
    started,
    async expectGone() {
      const pid = await started();
      await until(() => !isAlive(pid));
      expect(existsSync(`${file}.marker`)).toBe(false);
    },
  };
}
