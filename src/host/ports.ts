import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type Server } from 'node:net';
import { homeFile } from './home.js';

type Ports = { service?: number; temporal?: number; temporalWeb?: number };

const portsFile = homeFile<Ports>('ports.json');

export const rememberedPorts = (home: string): Ports => portsFile.read(home) ?? {};

export function rememberPorts(home: string, ports: Ports): void {
  const before = rememberedPorts(home);
  const after = { ...before, ...ports };
  if (JSON.stringify(after) !== JSON.stringify(before)) portsFile.write(home, after);
}

/** False if the port is taken. */
export async function tryListen(server: Server, host: string, port: number): Promise<boolean> {
  try {
    await once(server.listen(port, host), 'listening');
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') return false;
    throw error;
  }
}

/**
 * Listens on `preferred` or else on a random port. That lies below the range which the kernel hands to outgoing
 * connections, so it is still free at the next start.
 */
export async function listenOnFreePort(server: Server, host: string, preferred?: number): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = (attempt === 0 && preferred) || randomInt(10_000, 32_768);
    if (await tryListen(server, host, port)) return port;
  }
  throw new Error(`No free port was found on ${host}.`);
}

/** A loopback port for a child process to listen on. `promised` is one that it has been given already. */
export async function freePort(preferred?: number, promised?: number): Promise<number> {
  const probe = createServer((socket) => socket.destroy());
  const port = await listenOnFreePort(probe, '127.0.0.1', preferred);
  await once(probe.close(), 'close');
  return port === promised ? freePort(undefined, promised) : port;
}
