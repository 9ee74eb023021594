import { type ASTNode, Environment, ParseError } from '@marcbachmann/cel-js';
import { messageOf } from './failure.js';

/**
 * Only the library's parser is used. Its evaluator cannot be metered, tells integers from decimals where JSON does
 * not, takes an object with a key `constructor` for a class, and uses the host's RegExp and time zone.
 */
const parser = new Environment({ enableOptionalTypes: true, limits: { maxAstNodes: 2000, maxDepth: 100 } });

export type AccessNode = Extract<ASTNode, { op: '.' | '.?' | '[]' | '[?]' }>;
export type CallNode = Extract<ASTNode, { op: 'call' | 'rcall' }>;

export function parseCel(text: string): ASTNode {
  return parser.parse(text).ast;
}

export function causeOf(thrown: unknown): string {
  return thrown instanceof ParseError ? thrown.summary : messageOf(thrown);
}

export function isAccess(node: ASTNode): node is AccessNode {
  return node.op === '.' || node.op === '.?' || node.op === '[]' || node.op === '[?]';
}

export interface Call {
  name: string;
  /** A method's receiver comes first. */
  operands: ASTNode[];
}

export function callOf(node: CallNode): Call {
  if (node.op === 'call') return { name: node.args[0], operands: node.args[1] };
  const [name, receiver, rest] = node.args;
  const qualified = receiver.op === 'id' ? `${receiver.args}.${name}` : '';
  // `cel.bind(x, value, body)` is ordered as a comprehension is: what is bound, the name, then what sees the name.
  if (qualified === 'cel.bind') return { name: qualified, operands: [...rest.slice(1, 2), ...rest.toSpliced(1, 1)] };
  if (qualified === 'optional.of' || qualified === 'optional.none') return { name: qualified, operands: rest };
  return { name, operands: [receiver, ...rest] };
}

export interface Macro {
  operandCounts: number[];
  /** Whether the second operand is a name that the later operands see. */
  binds: boolean;
  usage: string;
}

const comprehension = (name: string, operandCounts = [3]): [string, Macro] => [
  name,
  { operandCounts, binds: true, usage: `list.${name}(x, ...)` },
];

/** The calls whose operands are not all evaluated first. */
export const celMacros: ReadonlyMap<string, Macro> = new Map([
  ['has', { operandCounts: [1], binds: false, usage: 'has(value.field)' }],
  ['or', { operandCounts: [2], binds: false, usage: 'value.?field.or(other.?field)' }],
  ['orValue', { operandCounts: [2], binds: false, usage: 'value.?field.orValue(fallback)' }],
  ['cel.bind', { operandCounts: [3], binds: true, usage: 'cel.bind(name, value, expression)' }],
  comprehension('map', [3, 4]),
  ...['filter', 'all', 'exists', 'exists_one', 'sortBy'].map((name) => comprehension(name)),
]);
