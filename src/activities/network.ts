import { Agent } from 'undici';
import { messageOf } from '../interpreter/failure.js';

/**
 * Waits as long as the step allows. By default undici gives up on a quiet response after 300 s.
 * Over HTTP/2 it would send some requests again by itself, and one broken connection would cut many steps short.
 */
export const patientDispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0, allowH2: false });

const BEFORE_SENDING: Record<string, string> = {
  ECONNREFUSED: 'the connection was refused',
  ENOTFOUND: 'the host name was not found',
  EAI_AGAIN: 'the host name could not be looked up',
  UND_ERR_CONNECT_TIMEOUT: 'connecting timed out',
};
const AFTER_SENDING: Record<string, string> = {
  ECONNRESET: 'the connection was reset',
  UND_ERR_SOCKET: 'the connection closed before the response was complete',
};

/** `fetch` and dual-stack connects wrap the error that says what happened. */
export function networkCause(thrown: unknown): { text: string; wasUnsent: boolean } {
  if (thrown instanceof AggregateError && thrown.errors.length > 0) return networkCause(thrown.errors[0]);
  if (thrown instanceof Error && thrown.cause instanceof Error) return networkCause(thrown.cause);
  const code = (thrown as NodeJS.ErrnoException | undefined)?.code;
  if (typeof code !== 'string') return { text: messageOf(thrown), wasUnsent: false };
  const text = BEFORE_SENDING[code] ?? AFTER_SENDING[code] ?? messageOf(thrown).trim();
  return { text: `${text} (${code})`, wasUnsent: code in BEFORE_SENDING };
}
