// Does what an agent would: starts a run over MCP, leaves, and comes back for the result.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { shellWord } from '../dist/cli/terminal.js';

const inCheckout = (path) => join(import.meta.dirname, `../${path}`);
const cli = inCheckout('dist/cli/main.js');
/** The first call may have to wait for Temporal to be installed. */
const callTimeoutMs = 15 * 60_000;

/** Connects as an MCP host does, and disconnects when `work` is done. */
async function connected(work) {
  const client = new Client({ name: 'holdfast-demo', version: '1.0.0' });
  await client.connect(new StdioClientTransport({ command: process.execPath, args: [cli, 'mcp'], env: process.env }));
  async function call(action, args) {
    const request = { name: 'pm_workflow', arguments: { action, ...args } };
    const { structuredContent: reply } = await client.callTool(request, undefined, { timeout: callTimeoutMs });
    if (!reply.ok) throw new Error(reply.error.message);
    return reply;
  }
  return work(call).finally(() => client.close());
}

function expectStatus({ runUlid, status, errorJson }, expected) {
  if (status !== expected) throw new Error(`Run ${runUlid} is ${status}, not ${expected}. ${errorJson?.message ?? ''}`);
}

/** An edited example replaces the one that an earlier demo saved. */
async function save(call, definitionYaml) {
  const { definitions } = await call('list', { workflowKey: 'demo.release' });
  const earlier = definitions.find(({ version }) => version === '1.0.0');
  const replacing = earlier && { overwrite: true, expectedContentHash: earlier.contentHash };
  return (await call('save_definition', { definitionYaml, ...replacing })).definition;
}

async function demo(inbox) {
  console.log('1. An MCP client connects. Holdfast and Temporal start in the background if they are not running.');
  const started = await connected(async (call) => {
    const { workflowKey, version } = await save(
      call,
      readFileSync(inCheckout('examples/demo/release.workflow.yaml'), 'utf8'),
    );
    console.log(`2. It saves ${workflowKey} and starts it: pack this checkout's src/, checksum it, ask for an audit.`);
    const inputs = { folder: inCheckout('src'), inbox };
    return (await call('start', { workflowKey, version, inputs, waitSeconds: 120 })).run;
  });
  expectStatus(started, 'waiting');
  console.log(`3. Run ${started.runUlid} waits at "${started.currentStepKey}". The client has disconnected.`);

  const audit = execFileSync(process.execPath, [inCheckout('examples/demo/auditor.mjs'), inbox], { encoding: 'utf8' });
  console.log(`4. An outside program audits the archive. ${audit.trim()}`);

  const { run } = await connected((call) => call('get_run', { runUlid: started.runUlid, waitSeconds: 120 }));
  expectStatus(run, 'completed');
  const { files, bytes, sha256 } = run.outputJson;
  const holdfast = `node ${shellWord(cli)}`;
  console.log(`5. A new client connects and finds the run completed: ${files} files in ${bytes} bytes, with the checksum
   ${sha256}, on which the run and the auditor agree.

See the run:
  ${run.temporalUrl ?? 'Set HOLDFAST_TEMPORAL_WEB_URL to get links to Temporal Web.'}
  ${holdfast} show ${run.runUlid}

Add Holdfast to Claude Code (docs/cli.md has other MCP hosts):
  claude mcp add --scope user holdfast -- ${holdfast} mcp

The service is still running. To stop it:
  ${holdfast} stop`);
}

const inbox = mkdtempSync(join(tmpdir(), 'holdfast-demo-'));
try {
  await demo(inbox);
} catch (error) {
  console.error(`The demo failed: ${error.message}`);
  process.exitCode = 1;
} finally {
  rmSync(inbox, { recursive: true, force: true });
}
