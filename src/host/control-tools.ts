import type { Tool } from '../mcp/tool.js';
import { requireAccess } from '../service/access.js';
import { Refusal } from '../service/refusal.js';

export const defaultDrainMs = 30_000;
const longestDrainMs = 7 * 24 * 60 * 60 * 1000;

interface Controls {
  status(): Promise<object>;
  stop(drainMs: number): void;
}

function requestStop(controls: Controls, args: unknown): void {
  const drainMs = (args as { drainMs?: unknown } | null)?.drainMs ?? defaultDrainMs;
  if (typeof drainMs !== 'number' || drainMs < 0 || drainMs > longestDrainMs) {
    throw new Refusal('invalid_arguments', `drainMs must be a number from 0 to ${longestDrainMs} (7 days).`);
  }
  controls.stop(drainMs);
}

/** The calls about the process itself. They answer in every role, and while it starts or stops. */
export function controlTools(controls: Controls): Pick<Tool, 'name' | 'call'>[] {
  return [
    { name: 'service_status', call: async () => ({ ok: true, ...(await controls.status()) }) },
    {
      name: 'service_stop',
      async call(args, { caller }) {
        requireAccess(caller, 'operator', 'Stopping the service');
        requestStop(controls, args);
        return { ok: true };
      },
    },
  ];
}
