import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { shellText } from '../../src/definitions/shell-text.js';
import { urlText } from '../../src/definitions/url-text.js';
import { evaluate } from '../../src/interpreter/expression.js';

const placeholder = { kind: 'path', source: { root: 'inputs' }, path: [] };
const partsOf = (template) => template.split(/(§)/).map((part) => (part === '§' ? placeholder : part));
const cwd = mkdtempSync(join(tmpdir(), 'holdfast-shell-'));
afterAll(() => rmSync(cwd, { recursive: true }));

function run(shell, template, value) {
  const { command, values, problem } = shellText(partsOf(template));
  expect(problem).toBeUndefined();
  const environment = { read: () => value };
  const env = { PATH: process.env.PATH, ...evaluate(values, environment) };
  return execFileSync(shell, ['-c', evaluate(command, environment)], { cwd, env, encoding: 'utf8' });
}

/** Each prints `<value>`. */
const places = [
  `printf '<%s>' §`,
  `printf '<%s>' "§"`,
  `printf '<%s>' '§'`,
  `printf %s '<'§">"`,
  `v=§; printf '<%s>' "$v"`,
  `printf %s "$(printf '<%s>' §)"`,
  `printf %s "$(printf %s "$(printf '<%s>' '§')")"`,
  `printf %s "$( (printf '<'); printf '%s>' § )"`,
  `# it's a "comment" with § and $(\nprintf '<%s>' §`,
  `: a#'b' \\' \\" "it's"; printf '<%s>' §`,
  `printf %s "$(: # a ) and a '\nprintf '<%s>' §)"`,
  `printf %s "$(case a in b|case) :;; a) printf '<%s>' §;; esac)"`,
  `printf %s "$(case a in (a) case b in b) :;; esac;; esac)<§>"`,
  `printf %s "$(if :; then case a\nin\n a) :\n esac; fi; : case)<§>"`,
  `: "\${x:-it's}" \${y:-"}"} \`echo a\` $((1 << (2))) $#; printf '<%s>' §`,
  `printf %s "$(cat <<EOF\n<§>\nEOF\n)"`,
  `cat >/dev/null <<-'A' <<B\n\tit's $(\n\tA\n"'§\nB\nprintf '<%s>' §`,
  `printf %s "$(cat <<EOF\n$(printf '<%s>' §)\nEOF\n)"`,
  `printf \\\n'<%s>' \\\n§`,
];
const hostile = `it's "quoted"\n\`touch marker\` $(touch marker) \\ * $HOME ; EOF\nEOF\n  世界 `;

describe('a value in shell text', () => {
  test.each(places)('arrives unchanged in %j', (template) => {
    expect(run('/bin/sh', template, hostile)).toBe(`<${hostile}>`);
    expect(existsSync(join(cwd, 'marker'))).toBe(false);
  });

  test('arrives unchanged whatever it holds and whatever comes before it', async () => {
    const unit = fc.constantFrom(...'\'"`$\\(){}*?~#;&|<>! \t\n%aé', '$(touch marker)', '${x}', '\nEOF\n', '😀');
    const script = fc.array(fc.constantFrom(...places), { minLength: 1, maxLength: 4 });
    const property = fc.property(script, fc.string({ unit }), (lines, value) => {
      expect(run('/bin/sh', lines.join('\n'), value)).toBe(`<${value}>`.repeat(lines.length));
    });
    await fc.assert(property, { seed: 8, numRuns: 150 });
    expect(readdirSync(cwd)).toEqual([]);
  });

  test('is one word even when empty', () => {
    expect(run('/bin/sh', 'set -- § "§" \'§\'; printf $#', '')).toBe('3');
  });

  test.each(
    [
      ["cat <<'EOF'\n§\nEOF", 'quoted here-document'],
      ['cat <<\\EOF\n§\nEOF', 'quoted here-document'],
      ['cat <<§', 'delimiter'],
      ['echo `echo §`', 'backticks'],
      ['echo "`echo §`"', 'backticks'],
      ['echo $((§ + 1))', 'arithmetic'],
      ['echo $(((1) + (2) + §))', 'arithmetic'],
      ['((n = §))', 'arithmetic'],
      ['echo $[§]', 'arithmetic'],
      ['echo ${x:-§}', '${...}'],
      ['echo "${x:-"§"}"', '${...}'],
      ['echo \\§', 'backslash'],
      ['echo "\\§"', 'backslash'],
      ['echo "$§"', '"$"'],
      ['echo "$\\\n§"', '"$"'],
      ["echo $'§'", "$'...'"],
      ["echo $'\\'' §", "$'...'"],
      ['echo "§', 'missing'],
      [`echo ${'$('.repeat(50_000)}§`, 'nested'],
    ].map(([template, place]) => ({ template, place })),
  )('is refused: $place (%#)', ({ template, place }) => {
    const { problem } = shellText(partsOf(template));
    expect(problem).toContain(place);
    expect(problem).toContain('"env"');
  });

  test('is the command when it stands alone', () => {
    expect(shellText(partsOf('§'))).toEqual({ command: placeholder });
  });
});

describe('a value in a URL', () => {
  const url = (template, value) => evaluate(urlText(partsOf(template)), { read: () => value });

  test('is encoded unless it starts the URL', () => {
    expect(url('http://h/§?q=§', 'a/b?c&d#')).toBe('http://h/a%2Fb%3Fc%26d%23?q=a%2Fb%3Fc%26d%23');
    expect(url('§/x', 'http://h/a')).toBe('http://h/a/x');
  });

  test('cannot climb the path', () => {
    expect(() => url('http://h/a/§', '..')).toThrow(/path/);
    expect(url('http://h/a?q=§', '..')).toBe('http://h/a?q=..');
  });
});
