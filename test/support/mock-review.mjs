// A stand-in for a project tracker's `pm_review` tool, over stdio. It opens reviews and keeps nothing.
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { z } from 'zod';

const server = new McpServer({ name: 'reviews', version: '1' });
const inputSchema = { action: z.literal('start'), taskKey: z.string(), reviewerHandles: z.array(z.string()) };
server.registerTool('pm_review', { inputSchema }, ({ taskKey, reviewerHandles }) => {
  const assignments = reviewerHandles.map((reviewerHandle) => ({ id: `assignment-${reviewerHandle}`, reviewerHandle }));
  return { content: [{ type: 'text', text: JSON.stringify({ review: { id: `review-${taskKey}`, assignments } }) }] };
});
await server.connect(new StdioServerTransport());
