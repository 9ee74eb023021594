// What the service and the stdio bridge both say in reply to `initialize`. The bridge must answer before the MCP SDK
// could even load, so this file imports none of it.
import { createRequire } from 'node:module';

const { version }: { version: string } = createRequire(import.meta.url)('../../package.json');

export const serverInfo = { name: 'holdfast', version };

export const serverOptions = {
  capabilities: { tools: {} },
  instructions:
    'Holdfast runs multi-step work durably. A run goes on after you disconnect: keep its id and read it again later.',
};

/** Newest first. */
export const protocolVersions = ['2025-11-25', '2025-06-18', '2025-03-26', '2024-11-05', '2024-10-07'];
