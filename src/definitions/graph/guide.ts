const commandExample = `schemaVersion: 1
workflow:
  key: example.greet
  name: Greet
  version: 1.0.0
  inputs:
    who: { type: string, default: world }
  outputs:
    greeting: { type: string, required: true }
  outputMappings:
    greeting: "\${steps.greet.outputs.text}"
  steps:
    - key: greet
      name: Build the greeting
      kind: tool
      tool: { id: command, action: run }
      inputs:
        command: printf 'Hello, %s' \${workflow.inputs.who}
      outputs: { text: $.normalized.stdout }
    - key: verify
      name: Stop unless it is a greeting
      kind: condition
      needs: [greet]
      checks:
        - { kind: expression, test: "steps.greet.outputs.text.startsWith('Hello')" }
      onFailure: { action: fail }
`;

const loopExample = `schemaVersion: 1
workflow:
  key: example.poll
  name: Poll until ready
  version: 1.0.0
  steps:
    - { key: pause, name: Pause, kind: sleep, seconds: 0.1 }
    - key: probe
      name: Probe
      kind: tool
      needs: [pause]
      tool: { id: command, action: run }
      inputs:
        command: if [ \${runtime.loop.currentPass} -ge 2 ]; then printf ready; else printf busy; fi
      outputs: { state: $.normalized.stdout }
    - key: ready
      name: Repeat until ready
      kind: condition
      needs: [probe]
      checks:
        - { kind: value_equals, value: "\${steps.probe.outputs.state}", equals: ready, domain: [ready, busy] }
      onFailure: { action: loop_back, to: pause, max: 5, exhausted: fail }
`;

const text = `A graph definition is YAML or JSON: {schemaVersion: 1, workflow: {key, name, version, steps, ...}}.
key: lower case with dots or hyphens. version: three parts. Optional: description, inputs, outputs, outputMappings, maxConcurrent (1).
inputs, outputs: {NAME: {type: string|number|integer|boolean|object|array, required?, default?}}. outputMappings gives each declared output its value.

STEPS run one at a time, in file order as far as needs allows. Each has key, name and kind, and may have:
needs: [KEY]; when: [CHECK] (false skips this step only); outputs; timeoutSeconds; onFailure: {action: block|fail} (default block: the run stops and can be retried).
Tool and session steps also take idempotent: true and autoRetry: {maxAttempts, initialSeconds?, maxSeconds?}.

KINDS, and what $.normalized holds:
- tool, tool: {id: command, action: run}, inputs: {command, env?, cwd?, stdin?, okCodes?} -> {stdout, stderr, exitCode, ok}. Runs /bin/sh, 300 s by default. A non-zero exit fails. stdout keeps its last newline, so print values to compare with printf.
- tool, tool: {id: http, action: request}, inputs: {url, method?, query?, headers?, json? | body?} -> {status, headers, body}. 400 and up fails.
- tool, tool: {id: CONNECTION.TOOL, action: call}, inputs -> the MCP tool's result.
- condition, checks: [CHECK]. A mismatch stops only with onFailure. To loop: one value_equals check with a domain, and onFailure: {action: loop_back, to: KEY, max: 1..10, exhausted: block|fail}.
- sleep, seconds or until (ISO time).
- await_condition, waitsFor: {kind: workflow_input, expected: [OUTCOME], payloadSchema?} -> {input: {outcome, payload}}. A POST to its callback URL completes it.
- human_gate, humanGate: {prompt}, waitsFor: {kind: workflow_input, expected: [approved, rejected], authorizedHandles: ["\${runtime.actorHandle}"]} -> {input: {outcome, by, comment}}. Only an operator decides. A rejection blocks the run unless a later check tests the outcome.
- subworkflow, workflow: {key, version}, inputs -> {child: {runUlid, status, outputs}}. With forEach: {items: REFERENCE, itemName: CHILD_INPUT, maxConcurrent?} -> {children: [{index, item, runUlid, status, outputs}]}.
- session, session: {action: launch_prompt, agentHandle, launcherConfigKey, prompt} or {action: input, sessionUlid, prompt}, waitsFor: {kind: workflow_input, expected: [completed]} -> {session: {sessionUlid}, input: {outcome, payload}}.

OUTPUTS of a step map names to selectors ($.normalized.stdout), references or literals. Without outputs, they are the whole of $.normalized.

REFERENCES are paths, with no operators: \${workflow.inputs.NAME}, \${steps.KEY.outputs.NAME.deep[0]} (KEY must be upstream through needs), \${runtime.runUlid}, \${runtime.loop.currentPass}.
Alone in a string a reference keeps its type. In text, collections become JSON and absent values nothing. Quote references inside { } and [ ]. $\${ is a literal \${.
In command text each value arrives as one word of data, quoted or not, and \${HOME} is the shell's.
Only in tool inputs and session fields: \${secrets.NAME}, \${callbacks.KEY.url}. An earlier step may hand out the URL of a later wait.

CHECKS must all hold, and an absent operand is false:
{kind: value_equals, value, equals}; {kind: value_in, value, allowed: [...]}; {kind: array_unique_nonempty_strings, value}; {kind: array_permutation_equals, value, expected}; {kind: expression, test: "CEL over the same paths, written bare"}.

validate gives the line, cause and fix of each error.`;

/** The `help` topic "format". Each example needs no inputs and completes with nothing installed. */
export const graphGuide: { text: string; examples: string[] } = { text, examples: [commandExample, loopExample] };
