// An MCP server over stdio, or with `--http [PORT]` over Streamable HTTP, when it prints its URL.
// MOCK_PREFIX goes before each tool's name. With MOCK_RESUMABLE, response streams can be resumed.
import { randomUUID } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { InMemoryEventStore } from '@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';

const PAGE_SIZE = 3;
const prefix = process.env.MOCK_PREFIX ?? '';
const say = (text) => ({ content: [{ type: 'text', text }] });
const structured = (value) => ({ ...say('See the structured result.'), structuredContent: value });

const tools = {
  echo: { annotations: { readOnlyHint: true }, run: (inputs) => structured(inputs) },
  scoped: { required: ['taskKey'], run: (inputs) => structured(inputs) },
  say: { annotations: { idempotentHint: true }, run: ({ text, times = 1 }) => say(text.repeat(times)) },
  fail: { run: ({ text }) => ({ ...say(text), isError: true }) },
  reject: { run: ({ text }) => Promise.reject(Object.assign(new Error(text), { code: -32000 })) },
  identify: {
    run: (_, { _meta, requestInfo }) =>
      structured({ pid: process.pid, token: requestInfo?.headers.authorization ?? process.env.TOKEN, meta: _meta }),
  },
  /** Appends `started`, then `finished` or `cancelled`, to `file`. */
  work: {
    async run({ file, ms }, { signal }) {
      appendFileSync(file, 'started\n');
      const ending = await sleep(ms, 'finished', { signal }).catch(() => 'cancelled');
      appendFileSync(file, `${ending}\n`);
      return say(ending);
    },
  },
  die: {
    async run() {
      await sleep(50);
      console.error('out of memory');
      process.exit(3);
    },
  },
  grow: {
    async run({ name }, { sendNotification }) {
      tools[name] = { run: () => say('new') };
      await sendNotification({ method: 'notifications/tools/list_changed' });
      return say('grown');
    },
  },
};

function newServer() {
  const server = new Server({ name: 'mock', version: '1' }, { capabilities: { tools: { listChanged: true } } });
  server.setRequestHandler(ListToolsRequestSchema, ({ params }) => {
    const all = Object.entries(tools).map(([name, { required, annotations }]) => ({
      name: prefix + name,
      description: `The mock's ${name}.`,
      inputSchema: { type: 'object', required },
      annotations,
    }));
    const start = Number(params?.cursor ?? 0);
    const end = start + PAGE_SIZE;
    return { tools: all.slice(start, end), nextCursor: end < all.length ? String(end) : undefined };
  });
  server.setRequestHandler(CallToolRequestSchema, ({ params }, extra) =>
    tools[params.name.slice(prefix.length)].run(params.arguments, extra),
  );
  return server;
}

if (process.argv[2] === '--http') {
  const sessions = new Map();
  const http = createServer(async (request, response) => {
    const id = request.headers['mcp-session-id'];
    if (id && !sessions.has(id)) return response.writeHead(404).end('Unknown session');
    const transport =
      sessions.get(id) ??
      new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (created) => sessions.set(created, transport),
        ...(process.env.MOCK_RESUMABLE && { eventStore: new InMemoryEventStore(), retryInterval: 20 }),
      });
    if (!id) await newServer().connect(transport);
    await transport.handleRequest(request, response);
  });
  http.listen(Number(process.argv[3] ?? 0), '127.0.0.1', () =>
    console.log(`http://127.0.0.1:${http.address().port}/mcp`),
  );
  process.stdin.on('end', () => process.exit()).resume();
} else {
  console.log('A banner that is not JSON');
  await newServer().connect(new StdioServerTransport());
}
