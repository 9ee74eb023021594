import { isUtf8 } from 'node:buffer';
import { promisify } from 'node:util';
import { brotliDecompress, unzip } from 'node:zlib';
import { type Dispatcher, parseMIMEType } from 'undici';
import { StepFailure } from '../../interpreter/failure.js';
import type { Json } from '../../interpreter/json.js';
import { limits, overLimit } from '../../interpreter/limits.js';
import { parseJsonText } from '../json-text.js';

type HttpResponse = { status: number; headers: Record<string, string>; body: Json };

const decompressors = new Map([
  ['gzip', promisify(unzip)],
  ['deflate', promisify(unzip)],
  ['br', promisify(brotliDecompress)],
]);

/** `isMalformed` says that the body is not the JSON that it claims to be, and so is given as text. */
export async function readResponse(
  incoming: Dispatcher.ResponseData,
): Promise<{ response: HttpResponse; isMalformed: boolean }> {
  const headers = Object.fromEntries(
    Object.entries(incoming.headers).map(([name, value]) => [name, [value].flat().join(', ')]),
  );
  const bytes = await decompress(await readBounded(incoming.body), headers['content-encoding']);
  const parsed = parseMIMEType(headers['content-type'] ?? '');
  const type = parsed === 'failure' ? undefined : parsed;
  const give = (body: Json, isMalformed = false) => ({
    response: { status: incoming.statusCode, headers, body },
    isMalformed,
  });

  const charset = type?.parameters.get('charset');
  const isJson = /(^|\+)json$/.test(type?.subtype ?? '');
  if (!(isJson || charset || type?.type === 'text' || isUtf8(bytes))) return give(bytes.toString('base64'));
  const text = decoderFor(charset).decode(bytes);
  if (!isJson) return give(text);
  const json = text.trim() === '' ? null : parseJsonText(text);
  return json === undefined ? give(text, true) : give(json);
}

function decoderFor(charset: string | undefined) {
  try {
    return new TextDecoder(charset);
  } catch {
    // Browsers too ignore a charset that they do not know.
    return new TextDecoder();
  }
}

function tooLarge(bytes: number): StepFailure {
  return new StepFailure('output_too_large', overLimit('The response so far', bytes, limits.resultBytes), {
    retry: 'manual',
  });
}

async function readBounded(body: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks = [];
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > limits.resultBytes) throw tooLarge(bytes);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

async function decompress(bytes: Buffer, encoding = ''): Promise<Buffer> {
  const decompressor = decompressors.get(encoding.toLowerCase());
  if (!decompressor || bytes.length === 0) return bytes;
  return decompressor(bytes, { maxOutputLength: limits.resultBytes }).catch((error) => {
    throw error.code === 'ERR_BUFFER_TOO_LARGE' ? tooLarge(limits.resultBytes + 1) : error;
  });
}

/** Retry-After is a number of seconds or a date. */
export function retryAfterMs(header: string | undefined): number | undefined {
  if (header === undefined) return undefined;
  const delayMs = /^\d+(\.\d+)?$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isFinite(delayMs) ? Math.max(0, delayMs) : undefined;
}
