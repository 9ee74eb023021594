type Path = (string | number)[];

export type Piece = string | { reference: Path } | { malformed: string };

const name = String.raw`[\p{L}\p{M}\p{N}_-]+`;
const segment = new RegExp(String.raw`\.(${name})|\[(\d{1,9})\]`, 'uy');

/** Reads `.name` and `[index]` segments. Gives undefined unless they make up the whole text. */
export function parseSegments(text: string): Path | undefined {
  const path: Path = [];
  segment.lastIndex = 0;
  while (segment.lastIndex < text.length) {
    const match = segment.exec(text);
    if (!match) return undefined;
    path.push(match[1] ?? Number(match[2]));
  }
  return path;
}

/** In shell text a `${` is ours only before a dotted name or a second brace, neither of which the shell accepts. */
const opening = { plain: /\$\$\{|\$\{/g, shell: /\$\$\{|\$\{(?=\{|\s{0,8}[\w-]{1,100}\.)/g };

/** Splits text at its `${path}` references. `$${` is a literal `${`. Stops at the first malformed reference. */
export function splitReferences(text: string, dialect: keyof typeof opening): Piece[] {
  const pieces: Piece[] = [];
  let from = 0;
  for (const { 0: opener, index } of text.matchAll(opening[dialect])) {
    pieces.push(text.slice(from, index));
    from = index + opener.length;
    if (opener === '$${') {
      pieces.push('${');
      continue;
    }
    const end = text.indexOf('}', from);
    const reference = end < 0 ? undefined : parseSegments(`.${text.slice(from, end)}`);
    if (!reference) return [...pieces, { malformed: text.slice(index, end < 0 ? undefined : end + 1) }];
    pieces.push({ reference });
    from = end + 1;
  }
  return [...pieces, text.slice(from)];
}
