// An MCP server whose one tool has a schema that providers refuse as it stands, and fails without a word.
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';

const inputSchema = {
  type: 'object',
  properties: { tags: { type: 'array' } },
  oneOf: [
    { properties: { by: { const: 'id' }, id: { type: 'integer' } }, required: ['id'] },
    { properties: { by: { const: 'chance' } } },
  ],
};
const server = new Server({ name: 'awkward', version: '1' }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, () => ({
  tools: [{ name: 'find', description: 'Finds.', inputSchema, annotations: { readOnlyHint: true } }],
}));
server.setRequestHandler(CallToolRequestSchema, () => ({ content: [], isError: true }));
await server.connect(new StdioServerTransport());
