import type { Tool } from '../mcp/tool.js';
import { requireAccess } from '../service/access.js';
import { Refusal } from '../service/refusal.js';

export const defaultDrainMs = 30_000;
const longestDrainMs = 7 * 24 * 60 * 60 * 1000;

interface Controls {
  status(): Promise<object>;
  stop(drainMs: number, actor: string): void;
}

function drainOf(args: unknown): number {
  const drainMs = (args as { drainMs?: unknown } | null)?.drainMs ?? defaultDrainMs;
  if (typeof drainMs !== 'number' || drainMs < 0 || drainMs > longestDrainMs) {
    throw new Refusal('invalid_arguments', `drainMs must be a number from 0 to ${longestDrainMs} (7 days).`);
  }
  return drainMs;
}

/** The calls about the process itself. They answer in every role, and while it starts or stops. */
export function controlTools(controls: Controls): Pick<Tool, 'name' | 'call'>[] {
  return [
    { name: 'service_status', call: async () => ({ ok: true, ...(await controls.status()) }) },
    {
      name: 'service_stop',
      async call(args, { caller }) {
        requireAccess(caller, 'operator', 'Stopping the service');
        controls.stop(drainOf(args), caller.name);
        return { ok: true };
      },
    },
  ];
}
