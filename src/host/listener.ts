import { createServer, type RequestListener, type Server } from 'node:http';
import { isIPv6 } from 'node:net';
import type { Logger } from 'pino';
import type { Environment } from './environment.js';
import { listenOnFreePort, rememberedPorts, rememberPorts, tryListen } from './ports.js';

const defaultPort = 7400;

export interface Listener {
  /** Where this machine reaches the service. */
  url: string;
  /** Requests that came before this call have been held for it. */
  handleWith(handler: RequestListener): void;
  close(): void;
}

async function bind(server: Server, home: string, { host, port }: Environment, log: Logger): Promise<number> {
  const remembered = rememberedPorts(home).service;
  if (port === 0 || (port === undefined && remembered)) {
    const chosen = await listenOnFreePort(server, host, remembered);
    if (remembered && chosen !== remembered) {
      log.warn(`Port ${remembered} is taken, so the service moves to ${chosen}, and callback URLs move with it.`);
    }
    rememberPorts(home, { service: chosen });
    return chosen;
  }
  const fixed = port ?? defaultPort;
  if (!(await tryListen(server, host, fixed))) {
    throw new Error(`Port ${fixed} on ${host} is in use. Set HOLDFAST_PORT to another port, or to 0 for a free one.`);
  }
  rememberPorts(home, { service: undefined });
  return fixed;
}

export async function listen(home: string, environment: Environment, log: Logger): Promise<Listener> {
  const { promise: handler, resolve: handleWith } = Promise.withResolvers<RequestListener>();
  // Idle connections outlast a proxy's usual 60 s, so that it never sends a request into one that is closing.
  const server = createServer({ keepAliveTimeout: 75_000 }, async (request, response) =>
    (await handler)(request, response),
  );
  const port = await bind(server, home, environment, log);
  const host = ['0.0.0.0', '::'].includes(environment.host) ? '127.0.0.1' : environment.host;
  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${port}`,
    handleWith,
    close: () => server.close().closeAllConnections(),
  };
}
