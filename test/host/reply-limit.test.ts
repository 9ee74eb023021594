import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { limitReply } from '../../src/mcp/reply-limit.js';

const limit = 64 * 1024;
const tool = { pageHint: (_reply, path) => ({ read: path.join('.') }) };
const sizeOf = (value) => Buffer.byteLength(JSON.stringify(value));
const filler = (bytes) => 'x'.repeat(bytes);

test('a reply at the limit is left alone', () => {
  const reply = { ok: true, text: filler(limit - sizeOf({ ok: true, text: '' })) };
  expect(limitReply(reply, tool)).toBe(reply);
});

test('only the largest value goes, with a preview and the call that pages it', () => {
  const reply = { ok: true, run: { status: 'completed', output: { kept: filler(40_000), cut: filler(41_000) } } };
  const cut = { truncated: true, bytes: 41_002, preview: filler(160), page: { read: 'run.output.cut' } };
  expect(limitReply(reply, tool)).toEqual({
    ok: true,
    run: { status: 'completed', output: { kept: filler(40_000), cut } },
  });
  expect(reply.run.output.cut).toHaveLength(41_000);
});

test('each large result is replaced where it is, and a list of many small ones as a whole', () => {
  const steps = (count, bytes) => Array.from({ length: count }, (_, key) => ({ key, result: filler(bytes) }));
  expect(limitReply({ ok: true, steps: steps(20, 100_000) }, tool).steps[7]).toMatchObject({
    key: 7,
    result: { page: { read: 'steps.7.result' } },
  });
  expect(limitReply({ ok: true, run: { status: 'failed', steps: steps(2000, 100) } }, tool).run).toMatchObject({
    status: 'failed',
    steps: { truncated: true },
  });
});

test('any reply ends up within the limit, with its status', async () => {
  const text = fc.tuple(fc.constantFrom('x', '"', '\u0000', '😀'), fc.nat(40_000)).map(([char, n]) => char.repeat(n));
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      text,
      fc.array(tie('value'), { maxLength: 4 }),
      fc.dictionary(fc.string(), tie('value'), { maxKeys: 4 }),
    ),
  }));
  await fc.assert(
    fc.property(value, value, (output, steps) => {
      const limited = limitReply({ ok: true, run: { status: 'completed', output }, steps }, tool);
      expect(sizeOf(limited)).toBeLessThanOrEqual(limit);
      expect(limited.run.status).toBe('completed');
    }),
    { seed: 64, numRuns: 60 },
  );
});
