import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';

const script = join(import.meta.dirname, 'mock-mcp-server.mjs');

/** An entry for `connections` in config.yaml. The tools are listed in mock-mcp-server.mjs. */
export function mockMcpStdio(env: Record<string, string> = {}) {
  return { command: process.execPath, args: [script], env };
}

/** The same server over Streamable HTTP, in a process of its own so that it can die. */
export async function startMockMcpHttp({ port = 0, env = {} } = {}) {
  const child = spawn(process.execPath, [script, '--http', String(port)], { env, stdio: ['pipe', 'pipe', 'ignore'] });
  const exited = once(child, 'exit');
  const url = String((await once(child.stdout, 'data'))[0]).trim();
  return {
    url,
    port: Number(new URL(url).port),
    async close() {
      child.kill('SIGKILL');
      await exited;
    },
  };
}
