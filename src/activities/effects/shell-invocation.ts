import { asText, type JsonObject } from '../../interpreter/json.js';
import { refuseNul } from '../processes/launch.js';
import type { Command } from '../processes/protocol.js';

/** Well below the kernel's limits, which leaves room for the arguments of the programs that the script starts. */
const INLINE_LIMIT_BYTES = 32 * 1024;
const VALUE_NAME = /HOLDFAST_VALUE_\d+/g;
const LOADER = 'eval "$(command -p cat <&3)"; exec 3<&-; eval "${HOLDFAST_SCRIPT?}"';

/** How `/bin/sh` gets a script and its values, at any size, with no value on a command line or on disk. */
export function shellInvocation(
  script: string,
  values: JsonObject,
): Pick<Command, 'file' | 'args' | 'env' | 'sideInput'> {
  refuseNul('The command', script);
  // Absent values are set too, for scripts that use `set -u`.
  const variables = [...new Set(script.match(VALUE_NAME))].map((name) => [name, asText(values[name])] as const);
  let bytes = Buffer.byteLength(script);
  for (const [, text] of variables) {
    refuseNul('A value used in the command', text);
    bytes += Buffer.byteLength(text);
  }
  if (bytes <= INLINE_LIMIT_BYTES) {
    return { file: '/bin/sh', args: ['-c', '--', script], env: Object.fromEntries(variables) };
  }
  const assignments = [...variables, ['HOLDFAST_SCRIPT', script] as const].map(
    ([name, text]) => `${name}='${text.replaceAll("'", "'\\''")}'\n`,
  );
  // The braces make input that was cut short a syntax error, so half a script never runs.
  return { file: '/bin/sh', args: ['-c', LOADER], env: {}, sideInput: `{\n${assignments.join('')}}` };
}
