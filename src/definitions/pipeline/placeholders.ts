export type Piece = { text: string } | { cel: string };

const opening = '${{';

/** What can hide a brace from the count: raw strings, strings and comments. */
const celToken = new RegExp(
  [
    String.raw`\b[bB]?[rR](?:"""[^]*?"""|'''[^]*?'''|"[^"\n]*"|'[^'\n]*')`,
    String.raw`"""(?:\\[^]|[^\\])*?"""|'''(?:\\[^]|[^\\])*?'''`,
    String.raw`"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`,
    String.raw`//(?:(?!\}\}).)*`,
    `[{}"']`,
  ].join('|'),
  'g',
);

function closingIndex(text: string, start: number): number | undefined {
  let depth = 0;
  celToken.lastIndex = start;
  for (let token = celToken.exec(text); token; token = celToken.exec(text)) {
    if (token[0] === '"' || token[0] === "'") return undefined;
    if (token[0] === '{') depth += 1;
    if (token[0] !== '}') continue;
    if (depth > 0) depth -= 1;
    else return text[token.index + 1] === '}' ? token.index : undefined;
  }
  return undefined;
}

/** Splits text at its `${{ CEL }}` placeholders. `${{ '${{' }}` is the text `${{`. */
export function splitPlaceholders(text: string): Piece[] | { unclosed: string } {
  const pieces: Piece[] = [];
  let from = 0;
  for (let start = text.indexOf(opening); start >= 0; start = text.indexOf(opening, from)) {
    const end = closingIndex(text, start + opening.length);
    if (end === undefined) return { unclosed: text.slice(start) };
    const cel = text.slice(start + opening.length, end).trim();
    pieces.push({ text: text.slice(from, start) }, /^(['"])\$\{\{\1$/.test(cel) ? { text: opening } : { cel });
    from = end + 2;
  }
  return [...pieces, { text: text.slice(from) }];
}
