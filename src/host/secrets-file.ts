const assignment = /^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=(.*)$/s;
const escapes: Record<string, string> = { n: '\n', r: '\r', t: '\t', '"': '"', '\\': '\\', $: '$' };

/** Where the value that starts `text` has its closing quote, or -1. */
function closingQuote(text: string): number {
  for (let at = 1; at < text.length; at++) {
    if (text[at] === text[0]) return at;
    if (text[0] === '"' && text[at] === '\\') at++;
  }
  return -1;
}

/**
 * Reads `NAME=value` lines. The usual dotenv readers cut a value at `#` and skip a line that they do not understand,
 * and either would hand a step the wrong secret. No message here quotes the file.
 */
export function parseSecrets(text: string, fileName: string): Map<string, string> {
  const secrets = new Map<string, string>();
  const lines = text.split(/\r\n?|\n/);
  for (let index = 0; index < lines.length; index++) {
    const where = `${fileName}:${index + 1}`;
    const line = lines[index] ?? '';
    if (/^\s*(#|$)/.test(line)) continue;
    const [, name, rest] = assignment.exec(line) ?? [];
    if (name === undefined || rest === undefined) throw new Error(`${where}: expected NAME=value.`);
    if (secrets.has(name)) throw new Error(`${where}: ${name} is set twice. Remove one.`);

    let value = rest.trimStart();
    if (!/^["']/.test(value)) {
      if (/\s#/.test(rest)) {
        throw new Error(`${where}: the "#" after a space could be a comment or part of ${name}. Quote the value.`);
      }
      secrets.set(name, value.trimEnd());
      continue;
    }
    if (closingQuote(value) < 0) value = [value, ...lines.slice(index + 1)].join('\n');
    const end = closingQuote(value);
    if (end < 0) throw new Error(`${where}: the quote that opens ${name} is never closed.`);
    if (!/^[ \t]*(#|\n|$)/.test(value.slice(end + 1))) {
      throw new Error(
        `${where}: text follows the closing quote of ${name}. Inside double quotes, write a quote as \\".`,
      );
    }
    const quoted = value.slice(1, end);
    index += quoted.split('\n').length - 1;
    secrets.set(name, value[0] === '"' ? quoted.replace(/\\(.)/g, (whole, char) => escapes[char] ?? whole) : quoted);
  }
  return secrets;
}
