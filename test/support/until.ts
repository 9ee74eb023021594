import { vi } from 'vitest';

/** Polls until `condition` gives a truthy value, and returns that. A throw, such as a failed `expect`, means not yet. */
export function until<T>(condition: () => T | Promise<T>, timeoutMs = 45_000): Promise<NonNullable<T>> {
  return vi.waitFor(
    async () => {
      const value = await condition();
      if (!value) throw new Error(`Timed out waiting for: ${condition}`);
      return value;
    },
    { timeout: timeoutMs, interval: 40 },
  );
}
