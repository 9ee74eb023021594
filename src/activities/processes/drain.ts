import type { ChildProcess } from 'node:child_process';

const DRAIN_MS = 50;

/** A process that left the group may hold the pipes for good, so they are read until empty, not until closed. */
export async function drain(child: ChildProcess): Promise<void> {
  if (!(child.stdout?.readableEnded && child.stderr?.readableEnded)) {
    await new Promise<void>((resolve) => {
      // The immediate puts one more poll of the pipes after the timer, however late that fires.
      const timer = setTimeout(() => setImmediate(resolve), DRAIN_MS);
      child.once('close', () => {
        clearTimeout(timer);
        resolve();
      });
    });
  }
  for (const pipe of child.stdio) pipe?.destroy();
}
