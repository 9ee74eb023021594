// The plain interpreter's worker, in a process of its own as Holdfast's is.

import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';

const [address, toolServer] = process.argv.slice(2);
Runtime.install({ logger: new DefaultLogger('ERROR') });
let tools;

async function connectTools() {
  const client = new Client({ name: 'plain', version: '1' });
  await client.connect(new StdioClientTransport({ ...JSON.parse(toolServer), stderr: 'ignore' }));
  return client;
}

const worker = await Worker.create({
  connection: await NativeConnection.connect({ address }),
  taskQueue: 'plain',
  workflowsPath: join(import.meta.dirname, 'workflows.mjs'),
  activities: {
    command: async (text) => (await promisify(execFile)('/bin/sh', ['-c', text])).stdout,
    get: async (url) => (await fetch(url)).text(),
    async tool(name, args) {
      tools ??= connectTools();
      return (await (await tools).callTool({ name, arguments: args })).structuredContent;
    },
  },
});
process.on('disconnect', () => process.exit());
process.send('ready');
await worker.run();
