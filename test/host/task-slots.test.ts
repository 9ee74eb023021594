import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { TaskSlots } from '../../src/host/task-slots.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Fills every slot with a task, and ends them together, as tasks that share one thread do. Gives how many there were. */
function round(slots, msPerTask, backlog = Number.POSITIVE_INFINITY) {
  const permits = [];
  while (permits.length < backlog) {
    const permit = slots.tryReserveSlot();
    if (!permit) break;
    slots.markSlotUsed({ permit });
    permits.push(permit);
  }
  vi.advanceTimersByTime(msPerTask * permits.length);
  for (const permit of permits) slots.releaseSlot({ permit });
  return permits.length;
}
const rounds = (count, ...args) => Array.from({ length: count }, () => round(...args));

test('a backlog of quick tasks opens every slot, and slow ones then fit their timeout after one round', () => {
  const slots = new TaskSlots();
  expect(rounds(12, slots, 10).at(-1)).toBe(32);
  round(slots, 900);
  expect(Math.max(...rounds(50, slots, 900)) * 900).toBeLessThan(3000);
});

test('quick tasks that come one at a time open no more slots', () => {
  const slots = new TaskSlots();
  rounds(100, slots, 10, 1);
  expect(round(slots, 10)).toBe(4);
});

test('at the least limit, an idle poll of one queue does not keep the other from being polled', async () => {
  const slots = new TaskSlots();
  round(slots, 60_000);
  const { signal } = new AbortController();
  const poll = (isSticky) => slots.reserveSlot({ isSticky }, signal);
  const sticky = await poll(true);
  await poll(false);
  const onReserved = vi.fn();
  void poll(true).then(onReserved);
  await vi.advanceTimersByTimeAsync(1);
  expect(onReserved).not.toHaveBeenCalled();
  slots.releaseSlot({ permit: sticky });
  await vi.advanceTimersByTimeAsync(1);
  expect(onReserved).toHaveBeenCalledOnce();
});
