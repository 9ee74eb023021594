// An MCP server whose one tool appends `text` to `file`, so that a test can see exactly what a tool was given.
import { appendFileSync } from 'node:fs';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { z } from 'zod';

const server = new McpServer({ name: 'notes', version: '1' });
server.registerTool('note', { inputSchema: { file: z.string(), text: z.string() } }, ({ file, text }) => {
  appendFileSync(file, `${text}\n`);
  return { content: [{ type: 'text', text: `Noted: ${text}` }] };
});
await server.connect(new StdioServerTransport());
