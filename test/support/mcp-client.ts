import type { Client } from '@modelcontextprotocol/sdk/client/index.js';
import type { RequestOptions } from '@modelcontextprotocol/sdk/shared/protocol.js';
import { expect } from 'vitest';

// biome-ignore lint/suspicious/noExplicitAny: tests read replies as the plain JSON that a client gets
export type Json = any;

export type Callers = ReturnType<typeof callersOf>;

/** Short ways to call tools. Each returns the reply's JSON, also for a refusal, after checking its envelope. */
export function callersOf(client: () => Client | Promise<Client>) {
  async function call(name: string, args: object = {}, options?: RequestOptions): Promise<Json> {
    const result = await (await client()).callTool({ name, arguments: { ...args } }, undefined, options);
    const content = result.content as { text: string }[];
    expect(content).toHaveLength(1);
    const reply = JSON.parse(content[0].text);
    expect(result.structuredContent).toEqual(reply);
    expect(result.isError ?? false).toBe(!reply.ok);
    return reply;
  }
  const actionsOf =
    (tool: string) =>
    (action: string, args: object = {}, options?: RequestOptions) =>
      call(tool, { action, ...args }, options);
  return { call, pm: actionsOf('pm_workflow'), gc: actionsOf('gc_workflow') };
}
