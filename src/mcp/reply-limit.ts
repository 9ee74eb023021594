import type { Reply, Tool } from './tool.js';

type Path = (string | number)[];
type PageHint = (path: Path) => unknown;

export const replyLimitBytes = 64 * 1024;
/** Room for one marker, with its preview and the call that pages it. */
const markerBytes = 1024;
/** Room kept for the small fields, such as a status, that lie beside a value still to be replaced. */
const neighbourBytes = 4096;
const previewChars = 160;
/** Each level measures its values again, so this bounds the work. */
const deepestPath = 8;

const sizeOf = (value: unknown) => Buffer.byteLength(JSON.stringify(value) ?? 'null');

function marker(value: unknown, bytes: number, page: unknown) {
  const text = typeof value === 'string' ? value : JSON.stringify(value);
  return { truncated: true, bytes, preview: text.slice(0, previewChars).replace(/\p{Surrogate}$/u, ''), page };
}

/** Keeps the smaller members whole and fits the larger ones into what is left. Undefined if there are too many. */
function fitMembers(container: object, bytes: number, budget: number, path: Path, hint: PageHint): object | undefined {
  const isList = Array.isArray(container);
  const members = Object.entries(container)
    .filter(([, value]) => isList || value !== undefined)
    .map(([key, value]) => ({ key, value, bytes: sizeOf(value) }));
  const punctuationBytes = members.reduce((rest, member) => rest - member.bytes, bytes);
  let free = budget - punctuationBytes;
  let reserved = members.reduce((sum, member) => sum + Math.min(member.bytes, markerBytes), 0);
  if (reserved > free && path.length > 0) return undefined;

  for (const [rank, member] of members.toSorted((a, b) => a.bytes - b.bytes).entries()) {
    reserved -= Math.min(member.bytes, markerBytes);
    const share = Math.floor(free / (members.length - rank));
    if (member.bytes > Math.max(markerBytes, share, free - reserved - neighbourBytes)) {
      member.value = fit(member.value, member.bytes, share, [...path, isList ? Number(member.key) : member.key], hint);
      member.bytes = sizeOf(member.value);
    }
    free -= member.bytes;
  }
  if (free < 0 && path.length > 0) return undefined;
  return isList ? members.map(({ value }) => value) : Object.fromEntries(members.map(({ key, value }) => [key, value]));
}

function fit(value: unknown, bytes: number, budget: number, path: Path, hint: PageHint): unknown {
  const divisible = typeof value === 'object' && value !== null && path.length < deepestPath;
  return (divisible && fitMembers(value, bytes, budget, path, hint)) || marker(value, bytes, hint(path));
}

/** Replaces the largest values of a reply, as deep down as will do, until it is within the limit. */
export function limitReply(reply: Reply, tool: Pick<Tool, 'pageHint'>): Reply {
  const bytes = sizeOf(reply);
  if (bytes <= replyLimitBytes) return reply;
  return fit(reply, bytes, replyLimitBytes, [], (path) => tool.pageHint?.(reply, path)) as Reply;
}
