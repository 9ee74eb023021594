import type { Dispatcher } from 'undici';
import type { EffectResult } from '../../interpreter/effect.js';
import { StepFailure } from '../../interpreter/failure.js';
import { asText, clip } from '../../interpreter/json.js';
import type { Effect, EffectContext } from '../effect.js';
import { networkCause, patientDispatcher } from '../network.js';
import { invalidArguments } from './arguments.js';
import { type HttpRequest, methodOf, redirected, requestFrom } from './http-request.js';
import { readResponse, retryAfterMs } from './http-response.js';

const REPEAT_SAFE_METHODS = ['GET', 'HEAD', 'PUT', 'DELETE'];
const REDIRECTS = [301, 302, 303, 307, 308];
const MAX_REDIRECTS = 10;

export function httpEffect() {
  return {
    isRepeatSafe: (args) => REPEAT_SAFE_METHODS.includes(methodOf(args)),
    async run(args, { idempotencyKey, signal }: Pick<EffectContext, 'idempotencyKey' | 'signal'>) {
      let request = requestFrom(args, idempotencyKey);
      try {
        for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
          const incoming = await send(request, signal);
          const { location } = incoming.headers;
          if (!REDIRECTS.includes(incoming.statusCode) || typeof location !== 'string') {
            return await resultOf(request, incoming);
          }
          await incoming.body.dump();
          request = redirected(request, incoming.statusCode, location);
        }
      } catch (thrown) {
        throw failureOf(request, thrown);
      }
      throw new StepFailure('http_error', `${nameOf(request)} was redirected more than ${MAX_REDIRECTS} times.`);
    },
  } satisfies Effect;
}

/** Leaves out the path and the query, where a webhook keeps its secret. */
function nameOf({ method, url }: HttpRequest): string {
  return `${method} ${url.origin}`;
}

function send({ url, method, headers, body }: HttpRequest, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
  return patientDispatcher.request({
    origin: url.origin,
    path: url.pathname + url.search,
    method: method as Dispatcher.HttpMethod,
    headers,
    body,
    signal,
  });
}

async function resultOf(request: HttpRequest, incoming: Dispatcher.ResponseData): Promise<EffectResult> {
  const { response: value, isMalformed } = await readResponse(incoming);
  if (value.status < 400 && !isMalformed) return { status: 'succeeded', value };
  const answered = `${nameOf(request)} answered ${value.status}`;
  const excerpt = clip(asText(value.body), 500).trim();
  if (value.status < 400) {
    const message = `${answered} with a JSON content type, but the body is not JSON: ${excerpt}`;
    return { status: 'failed', error: { category: 'invalid_output', message }, value };
  }
  const message = excerpt ? `${answered}: ${excerpt}` : `${answered}.`;
  const error = { category: 'http_error', message, retryAfterMs: retryAfterMs(value.headers['retry-after']) };
  return { status: 'failed', error, value };
}

function failureOf(request: HttpRequest, thrown: unknown): StepFailure {
  if (thrown instanceof StepFailure) return thrown;
  const { text, wasUnsent } = networkCause(thrown);
  if (/UND_ERR_(INVALID_ARG|NOT_SUPPORTED|REQ_CONTENT_LENGTH_MISMATCH)/.test(text)) {
    return invalidArguments(`"headers" cannot be sent as they are: ${text}.`);
  }
  const doubt = wasUnsent ? '' : ' The server may have received the request.';
  return new StepFailure('network_error', `${nameOf(request)} failed: ${text}.${doubt}`);
}
