import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { Refusal } from '../service/refusal.js';

const byCode: Record<string, ContentfulStatusCode> = {
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  method_not_allowed: 405,
  too_large: 413,
  unavailable: 503,
};

export function statusOf({ code }: Refusal): ContentfulStatusCode {
  return byCode[code] ?? 400;
}
