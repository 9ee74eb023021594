import { createHash } from 'node:crypto';
import { stringify } from 'safe-stable-stringify';
import { Composer, type CST, Lexer, LineCounter, Parser, type YAMLError } from 'yaml';
import { clip, isJsonObject, type Json, type JsonObject } from '../interpreter/json.js';
import { limits, overLimit } from '../interpreter/limits.js';
import type { DataPath, Diagnostic, Positions } from './diagnostics.js';
import { buildTree, noBreakSpace, SourceFault, type Tree, tooDeep } from './yaml-tree.js';

export type SourceInput = { text: string; defaultName?: string } | { json: Json };

export interface ParsedSource extends Positions {
  data: JsonObject;
  /** The name of a pipeline that gives none: its file's name. */
  defaultName?: string;
  /** Whether the text at the path was written as a `|` or `>` block. */
  isBlock(path: DataPath): boolean;
  /** A comment such as `#12`, with no space in it after the `#`, that ends the unquoted value at the path. */
  tightComment(path: DataPath): string | undefined;
}

export function contentHash(definition: Json): string {
  return `sha256:${createHash('sha256').update(stringify(definition)).digest('hex')}`;
}

/** Throws an error that names the file when its bytes are not UTF-8. */
export function decodeText(bytes: Uint8Array, fileName: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${fileName} is not UTF-8 text. Save it with the UTF-8 encoding.`);
  }
}

/** Reads YAML or JSON. A definition that was given as an object has no lines, so every place in it is 1:1. */
export function parseSource(input: SourceInput): { source: ParsedSource } | { diagnostics: Diagnostic[] } {
  const lines = new LineCounter();
  lines.addNewLine(0);
  const placeAt = (offset: number) => {
    const { line, col } = lines.linePos('text' in input ? offset : 0);
    return { line, column: col };
  };
  try {
    const text = cleanText('text' in input ? input.text : jsonText(input.json));
    const tree = withoutStackTraces(() => readTree(text, lines));
    const nodeAt = (path: DataPath) => {
      const { node, exact } = descend(tree, path);
      return exact ? node : undefined;
    };
    if (!isJsonObject(tree.value)) {
      const found = tree.value === null ? 'is empty' : 'is not a map';
      throw new SourceFault('wrong_type', `The file ${found}. Write keys and values at its top level.`, tree.offset);
    }
    return {
      source: {
        data: tree.value,
        defaultName: 'text' in input ? input.defaultName : undefined,
        locate(path, part) {
          const { node, exact } = descend(tree, path);
          const pointsAtKey = part === 'key' || !exact || node.children !== undefined;
          return placeAt(pointsAtKey ? (node.keyOffset ?? node.offset) : node.offset);
        },
        typedText: (path) => nodeAt(path)?.typedText,
        isBlock: (path) => nodeAt(path)?.scalar?.style?.startsWith('BLOCK') ?? false,
        tightComment(path) {
          const scalar = nodeAt(path)?.scalar;
          if (scalar?.style !== 'PLAIN') return undefined;
          const comment = /[ \t]*(#[^\s#].*)/y;
          comment.lastIndex = scalar.end;
          return comment.exec(text)?.[1];
        },
      },
    };
  } catch (thrown) {
    if (!(thrown instanceof SourceFault)) throw thrown;
    const { code, message, offset } = thrown;
    return { diagnostics: [{ severity: 'error', code, message: clip(message, 1000), path: '', ...placeAt(offset) }] };
  }
}

/** The parser makes an Error for every fault, and capturing a million stack traces takes seconds. */
function withoutStackTraces<T>(work: () => T): T {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return work();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

function descend(root: Tree, path: DataPath): { node: Tree; exact: boolean } {
  let node = root;
  for (const segment of path) {
    const child = node.children?.get(segment);
    if (!child) return { node, exact: false };
    node = child;
  }
  return { node, exact: true };
}

function jsonText(json: Json): string {
  try {
    return JSON.stringify(json) ?? '';
  } catch {
    throw tooDeep(0);
  }
}

function cleanText(saved: string): string {
  const bytes = Buffer.byteLength(saved);
  if (bytes > limits.definitionBytes) {
    throw new SourceFault('too_large', overLimit('The definition', bytes, limits.definitionBytes));
  }
  return saved.replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n');
}

function readTree(text: string, lines: LineCounter): Tree {
  const composer = new Composer({ schema: 'core', resolveKnownTags: false, stringKeys: true, uniqueKeys: false });
  let tree: Tree | undefined;
  for (const document of composer.compose(tokensOf(text, lines), true, text.length)) {
    const [error] = document.errors;
    if (error) throw syntaxFault(error, text, lines);
    const next = buildTree(document.contents);
    if (tree && tree.value !== null && next.value !== null) {
      throw new SourceFault(
        'yaml_syntax',
        'The file holds a second YAML document. Give each its own file.',
        next.offset,
      );
    }
    if (!tree || next.value !== null) tree = next;
  }
  return tree ?? buildTree(null);
}

/** Stops at the first stray token, and at excessive nesting before the composer recurses into it. */
function* tokensOf(text: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === 'error') return;
    }
    if (parser.stack.length > 2 * limits.definitionNesting) throw tooDeep(parser.offset);
  }
  yield* parser.end();
}

function syntaxFault({ code, message, pos: [offset] }: YAMLError, text: string, lines: LineCounter): SourceFault {
  const { line } = lines.linePos(offset);
  const lineText = text.slice(lines.lineStarts[line - 1], lines.lineStarts[line]);
  if (code === 'TAB_AS_INDENT' || /^ *\t/.test(lineText)) {
    return new SourceFault('yaml_tab', 'YAML does not allow tabs in indentation. Indent with spaces.', offset);
  }
  if (/(^ *|[:-])\u00a0/.test(lineText)) return noBreakSpace(offset);
  if (lineText.startsWith('```')) {
    return new SourceFault('yaml_syntax', 'This line is a Markdown code fence. Remove it, and its partner.', offset);
  }
  if (/^\s*\/[/*]/.test(lineText)) {
    return new SourceFault('yaml_syntax', 'A comment starts with "#" here, in a JSON file too.', offset);
  }
  const holdsExpression =
    /\$\{|\$\.|: +[!@`%*&]| \? /.test(lineText) || code === 'BLOCK_AS_IMPLICIT_KEY' || message.endsWith('at node end');
  const fix = holdsExpression
    ? 'If this line holds an expression, a command, or text with ": " in it, quote the whole value.'
    : 'Check the indentation, quotes and brackets here.';
  return new SourceFault('yaml_syntax', `This is not valid YAML: ${message}. ${fix}`, offset);
}
