import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { McpServer } from '@agentclientprotocol/sdk';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import type { JsonObject } from '../../interpreter/json.js';

export type ToolAnswer = { isError: boolean; text: string };
export type ServedTool = {
  name: string;
  description: string;
  inputSchema: JsonObject;
  call(input: JsonObject, withdrawn: AbortSignal): Promise<ToolAnswer>;
};

const serverName = 'holdfast';
const relay =
  "process.stdin.pipe(require('net').connect(process.argv[1]).on('close', () => process.exit())).pipe(process.stdout)";

/** The name under which a coding agent asks for permission to call a tool of this server. */
export function qualifiedName({ name }: ServedTool): string {
  return `mcp__${serverName}__${name}`;
}

/**
 * Serves tools over MCP for one turn. Stdio is the one transport that every agent takes, so the agent starts a relay
 * to a socket in a folder that only this user can enter.
 */
export async function serveTools(tools: ServedTool[]): Promise<{ servers: McpServer[]; close(): Promise<void> }> {
  if (tools.length === 0) return { servers: [], close: async () => {} };
  const folder = await mkdtemp(join(tmpdir(), 'holdfast-tools-'));
  const path = join(folder, 'mcp');
  const sockets: Socket[] = [];
  const listener = createServer((socket) => {
    sockets.push(socket.on('error', () => {}));
    const server = serverOf(tools);
    socket.on('close', () => void server.close());
    void server.connect(new StdioServerTransport(socket, socket));
  });
  await once(listener.listen(path), 'listening');
  return {
    servers: [{ name: serverName, command: process.execPath, args: ['-e', relay, path], env: [] }],
    async close() {
      listener.close();
      for (const socket of sockets) socket.destroy();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

function serverOf(tools: ServedTool[]): Server {
  const server = new Server({ name: serverName, version: '1' }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, () => ({
    tools: tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema })),
  }));
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, { signal }) => {
    const tool = tools.find(({ name }) => name === params.name);
    const answer = await tool?.call((params.arguments ?? {}) as JsonObject, signal);
    const { isError, text } = answer ?? { isError: true, text: `There is no tool "${params.name}".` };
    return { isError, content: [{ type: 'text', text }] };
  });
  return server;
}
