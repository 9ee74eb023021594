import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { CUT_BEFORE, fillSecrets, Redactor, secretNamesIn } from '../../src/activities/redaction.js';
import { clip } from '../../src/interpreter/json.js';

function redactorOf(...secrets) {
  const redactor = new Redactor();
  for (const secret of secrets) redactor.add(secret);
  return redactor;
}

const secret = `p"a/s\\s w'ö+r&d~(1)?>>`;
const quoted = JSON.stringify(secret).slice(1, -1);

test.each([
  secret,
  quoted,
  quoted.replace('/', '\\/').replace('ö', '\\u00f6'),
  JSON.stringify(quoted).slice(1, -1),
  encodeURI(secret),
  encodeURIComponent(secret),
  encodeURIComponent(secret).toLowerCase(),
  new URLSearchParams({ a: secret }).toString().slice(2),
  new URL(`http://127.0.0.1/?${encodeURIComponent(secret)}`).search.slice(1),
  Buffer.from(secret).toString('base64'),
  `hfcb_${'a-_9'.repeat(8)}`,
])('redacts %s, in keys too', (copy) => {
  expect(redactorOf(secret).json({ [copy]: [`< ${copy} >`, 1] })).toEqual({ '[redacted]': ['< [redacted] >', 1] });
});

test.each(['a:', 'ab:', 'abc:'])('redacts a password in Basic credentials after %s', (user) => {
  const redacted = redactorOf(secret).text(Buffer.from(user + secret).toString('base64'));
  expect(redacted).toMatch(/^.{2,6}\[redacted\].{0,4}$/);
});

test('nothing is left of secrets that overlap, of a number, or of the pieces that come back alone', () => {
  expect(redactorOf('abcdef', 'defghi').text('abcdefghi!')).toBe('[redacted]!');
  expect(redactorOf('123456', '0').json([123456, 0])).toEqual(['[redacted]', 0]);
  expect(redactorOf('first line\nsecond line\n').text('second line\n')).toBe('[redacted]\n');
  expect(redactorOf('https://chat.example/hooks/T0/abcdefgh').text('no /hooks/T0/abcdefgh')).toBe('no [redacted]');
});

test('a marked cut leaves nothing of a secret, wherever it falls', async () => {
  await fc.assert(
    fc.property(fc.stringMatching(/^[A-Z"/]{4,40}$/), fc.nat(), (secret, seed) => {
      const at = 1 + (seed % (secret.length - 1));
      const cut = `${clip(secret, at)} ${CUT_BEFORE}${secret.slice(at)}`;
      expect(redactorOf(secret).text(cut)).not.toMatch(/[A-Z"/]/);
    }),
    { seed: 1 },
  );
});

test('a value with nothing to redact is returned as it is', () => {
  const value = { a: ['hfcb_short', null] };
  expect(redactorOf('', ' ').json(value)).toBe(value);
  expect(redactorOf(secret).json(value)).toBe(value);
});

test('a token of megabytes and a secret that repeats itself are handled', () => {
  expect(redactorOf().text(`hfcb_${'a'.repeat(8e6)}`)).toBe('[redacted]');
  expect(redactorOf(`${'\\'.repeat(200)}!`).text('\\'.repeat(1e5))).toHaveLength(1e5);
});

test('a filled secret is not read as a reference or a replacement pattern', () => {
  const text = '${{ secrets.A }}:${{secrets.B}}:${{ secrets.A }}';
  expect(secretNamesIn(text)).toEqual(['A', 'B']);
  expect(fillSecrets(text, (name) => (name === 'A' ? '$&' : '${{ secrets.A }}'))).toBe('$&:${{ secrets.A }}:$&');
});
