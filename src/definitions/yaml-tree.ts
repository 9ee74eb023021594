import { isAlias, isMap, isScalar, type ParsedNode, type Scalar, type YAMLMap, type YAMLSeq } from 'yaml';
import type { Json } from '../interpreter/json.js';
import { limits } from '../interpreter/limits.js';

/** A value with where it was written. An alias shares its anchor's children, so nothing is ever expanded. */
export interface Tree {
  value: Json;
  offset: number;
  keyOffset?: number;
  typedText?: string;
  /** How a value that is no map or list was written, and where it ends. */
  scalar?: { style: Scalar['type']; end: number };
  children?: Map<string | number, Tree>;
  height: number;
}

export class SourceFault extends Error {
  constructor(
    readonly code: string,
    message: string,
    readonly offset = 0,
  ) {
    super(message);
  }
}

export function tooDeep(offset: number): SourceFault {
  const message = `The file nests deeper than the limit of ${limits.definitionNesting} levels. Flatten it.`;
  return new SourceFault('too_deep', message, offset);
}

export function noBreakSpace(offset: number): SourceFault {
  const message =
    'This line holds a no-break space, as text copied from a web page does. Replace it with a plain space.';
  return new SourceFault('yaml_syntax', message, offset);
}

const plainTags = /^tag:yaml.org,2002:(str|int|float|bool|null|map|seq)$/;

/** The library's own conversion searches the document for each alias and each key, which takes quadratic time. */
export function buildTree(root: ParsedNode | null): Tree {
  const anchors = new Map<string, { tree?: Tree; size: number }>();
  let expandedSize = 0;

  function grow(size: number, offset: number): void {
    expandedSize += size;
    if (expandedSize <= limits.definitionBytes) return;
    const message = `With its aliases written out, the file is over the limit of ${limits.definitionBytes} bytes. Use fewer aliases.`;
    throw new SourceFault('too_large', message, offset);
  }

  function follow(name: string, offset: number): Tree {
    const anchor = anchors.get(name);
    if (!anchor) {
      const message = `No anchor "&${name}" comes before this alias. Define it first, or quote text that starts with "*".`;
      throw new SourceFault('unknown_alias', message, offset);
    }
    if (!anchor.tree) {
      throw new SourceFault('alias_cycle', `The alias "*${name}" is inside its own anchor. Move it out.`, offset);
    }
    grow(anchor.size, offset);
    return { ...anchor.tree, offset };
  }

  function build(node: ParsedNode | null, fallbackOffset: number): Tree {
    if (!node) return { value: null, offset: fallbackOffset, height: 0 };
    const [offset] = node.range;
    if (isAlias(node)) return follow(node.source, offset);
    if (node.tag && !plainTags.test(node.tag)) {
      throw new SourceFault('yaml_syntax', 'A leading "!" starts a YAML tag. Quote the whole value.', offset);
    }
    const anchor: { tree?: Tree; size: number } = { size: 0 };
    if (node.anchor) anchors.set(node.anchor, anchor);
    const sizeBefore = expandedSize;
    grow(isScalar(node) ? Math.max(1, node.source.length) : 1, offset);
    anchor.tree = isScalar(node) ? scalarTree(node) : isMap(node) ? mapTree(node) : listTree(node);
    anchor.size = expandedSize - sizeBefore;
    if (anchor.tree.height > limits.definitionNesting) throw tooDeep(offset);
    return anchor.tree;
  }

  function listTree(node: YAMLSeq.Parsed): Tree {
    const items = node.items.map((item) => build(item, node.range[0]));
    return collection(
      items.map((item) => item.value),
      new Map(items.entries()),
      node.range[0],
    );
  }

  function mapTree(node: YAMLMap.Parsed): Tree {
    const own = new Map<string, Tree>();
    const merged = new Map<string, Tree>();
    for (const pair of node.items) {
      const { value, offset: keyOffset } = build(pair.key, node.range[0]);
      const key = String(value);
      if (key === '__proto__')
        throw new SourceFault('invalid_name', 'The key "__proto__" is reserved. Rename it.', keyOffset);
      if (own.has(key)) {
        throw new SourceFault('duplicate_key', `The key "${key}" appears twice in one map. Remove one.`, keyOffset);
      }
      const tree = build(pair.value, keyOffset);
      if (key === '<<' && isScalar(pair.key) && pair.key.type === 'PLAIN') merge(tree, merged);
      else own.set(key, { ...tree, keyOffset });
    }
    const children = new Map([...merged, ...own]);
    return collection(
      Object.fromEntries([...children].map(([key, child]) => [key, child.value])),
      children,
      node.range[0],
    );
  }

  return build(root, 0);
}

function merge(from: Tree, into: Map<string, Tree>): void {
  for (const map of Array.isArray(from.value) ? (from.children?.values() ?? []) : [from]) {
    if (!map.children || Array.isArray(map.value)) {
      throw new SourceFault('yaml_syntax', '"<<" merges maps only. Give it a map or a list of maps.', map.offset);
    }
    for (const [key, child] of map.children) if (!into.has(String(key))) into.set(String(key), child);
  }
}

function collection(value: Json, children: Map<string | number, Tree>, offset: number): Tree {
  const height = [...children.values()].reduce((tallest, child) => Math.max(tallest, child.height), 0) + 1;
  return { value, children, offset, height };
}

function scalarTree({ value, source, type: style, range: [offset, end] }: Scalar.Parsed): Tree {
  const tree = { value: value as Json, offset, scalar: { style, end }, height: 0 };
  // In place of indentation, or of the space after "-" or a key, it turns structure into text.
  if (style === 'PLAIN' && /^(-|\w+:)?\u00a0/.test(source)) throw noBreakSpace(offset);
  if (typeof value !== 'number' && typeof value !== 'boolean') return tree;
  if (/^[-+]?0\d+$/.test(source)) {
    const message = `${source} would lose its leading zero. Quote it: "${source}". For the number, write ${value}.`;
    throw new SourceFault('unquoted_text', message, offset);
  }
  const losesDigits = /^[-+]?(\d+|0x.*|0o.*)$/.test(source) && !Number.isSafeInteger(value);
  if (typeof value === 'number' && (losesDigits || !Number.isFinite(value))) {
    throw new SourceFault(
      'invalid_number',
      `JSON cannot hold the number ${source} exactly. Quote it to keep it as text.`,
      offset,
    );
  }
  return { ...tree, typedText: source };
}
