import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { WebStandardStreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js';
import { CallToolRequestSchema, ErrorCode, ListToolsRequestSchema, McpError } from '@modelcontextprotocol/sdk/types.js';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/sdk/validation/ajv';
import { serverInfo, serverOptions } from './handshake.js';
import { limitReply, replyLimitBytes } from './reply-limit.js';
import type { CallContext, Tool } from './tool.js';
import { toolResult } from './tool-result.js';

// Left to itself the SDK builds an Ajv for every server, and here there is a server for every request.
const options = { ...serverOptions, jsonSchemaValidator: new AjvJsonSchemaValidator() };

function createServer(tools: Tool[], context: CallContext): Server {
  const server = new Server(serverInfo, options);
  server.setRequestHandler(ListToolsRequestSchema, () => ({
    tools: tools.map(({ name, description, inputSchema, readOnly }) => ({
      name,
      description,
      inputSchema,
      ...(readOnly && { annotations: { readOnlyHint: true } }),
    })),
  }));
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, { sendNotification }) => {
    const tool = tools.find(({ name }) => name === params.name);
    if (!tool) {
      const names = tools.map(({ name }) => name).join(', ');
      throw new McpError(ErrorCode.InvalidParams, `There is no tool "${params.name}". The tools are ${names}.`);
    }
    const progressToken = params._meta?.progressToken;
    let count = 0;
    const progress =
      progressToken === undefined
        ? undefined
        : (message: string) => {
            const params = { progressToken, progress: ++count, message };
            // Fails only when the caller has gone, which the signal reports.
            sendNotification({ method: 'notifications/progress', params }).catch(() => {});
          };
    return toolResult(
      limitReply(await tool.call(params.arguments ?? {}, { ...context, progress, replyLimitBytes }), tool),
    );
  });
  return server;
}

function wantsProgress(body: unknown): boolean {
  const messages = [body].flat() as ({ params?: { _meta?: { progressToken?: unknown } } } | null)[];
  return messages.some((message) => message?.params?._meta?.progressToken !== undefined);
}

/** Answers one Streamable HTTP request. Nothing is kept between requests, so any gateway can answer any of them. */
export async function answerMcp(request: Request, body: unknown, tools: Tool[], context: CallContext) {
  const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: !wantsProgress(body) });
  await createServer(tools, context).connect(transport);
  return transport.handleRequest(request, { parsedBody: body });
}
