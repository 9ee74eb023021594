const text = `A pipeline is YAML or JSON. Its steps run in order.

Top level: name, description, version, params, steps, finally (steps that run on completion, failure or cancel), result (default: the last step result that is not null).
params: NAME: {type, required, default, enum, description}. Types: string integer number boolean object list list<T>.

STEPS have one type key each. Its other fields, then its result:
- shell: TEXT; env, cwd, stdin, parse (json|lines), ok_codes -> stdout. Values reach sh as data: add no escaping. Only the last command's exit code counts, unless it starts with set -e.
- http: {url, method, query, headers, json|body} -> {status, headers, body}. 400 and up fails.
- tool: CONNECTION.TOOL; with -> the MCP tool's result. Built in: gc.retain {key, value}, gc.recall {key}, gc.notify {message}.
- prompt: TEXT; model, system, schema -> text, or an object that fits the JSON Schema.
- dispatch: AGENT; task, schema, cwd, session -> the same, from an Agent with tools.
- set: VALUE -> the value.
- each: LIST; steps, as (item), concurrency (1), max_failures (0) -> results in item order. A tolerated failure is null, and is in meta.ID.failures: [{index, error: {step, category, message}}].
- repeat: MAX; steps, until, every -> the last pass's result. Fails if until never holds.
- branch: [{if, steps}, ..., {steps}] -> the first matching arm's result.
- parallel: [STEP...]; first (true: the first to complete wins, the rest are cancelled and null) -> results by id.
- wait: {outcomes, schema, when (CEL over payload)} -> {outcome, payload}, after a POST to callbacks.ID.url, which an earlier step hands out. The whole body is the payload; an early POST is kept. Without outcomes any POST succeeds; with them, ?outcome= or the body's outcome picks one. One other than the first fails, unless a later if or until tests steps.ID.outcome.
- approve: TEXT; questions -> {by, comment, answers}. A person decides; a rejection fails.
- call: NAME; with -> that workflow's result.
- sleep: DURATION. halt: MESSAGE (resume goes on after it). fail: MESSAGE.
Beside the type key: id (unique; use _ not -), name, if, timeout (30s, 2h or seconds; shell, http and tool default to 5m), retry (attempts, or {attempts, delay, max_delay}), idempotent (safe to repeat after a crash), on_error (fail|continue|halt).
retry on a step that holds others keeps the items and arms that completed, and starts each unfinished list of steps over. resume repeats only the steps that did not complete.

EXPRESSIONS are \${{ CEL }}. Alone in a string one keeps its type; inside text, collections become JSON. if, each, until and when take bare CEL. Quote the YAML value if it holds ": " or " #", starts with ! [ { or a quote, or stands inside {...} or [...].
Names: params.NAME; steps.ID (an earlier step's result, null if skipped; steps inside each and repeat are visible only there and in until); meta.ID.status|attempt|error (status: completed|failed|skipped|cancelled; shell: exit_code, stderr; each: failures); run.id|started_at|dir (in finally: status, one of completed|failed|cancelled, and error); in loops the item, index (from 0) and previous; callbacks.ID.id.
\${{ secrets.NAME }} and \${{ callbacks.ID.url }} (or .token) work only as a whole placeholder in shell, http, tool, prompt and dispatch steps.
A missing field or omitted param fails the step: use has(a.b) or a.?b.orValue(x). Conditions must be booleans. Shell output is text: use int() or parse. 7 / 2 is 3.5.
Operators: + - * / % == != < <= > >= in && || ! ?:
Functions (f(a, b) is also a.f(b)):
- values: size string int uint double bool bytes base64 type dyn toJson fromJson abs ceil floor round
- text: contains startsWith endsWith matches find (RE2) indexOf lastIndexOf substring split replace trim lowerAscii upperAscii
- lists: range join slice flatten distinct sort reverse sum min max; list.map(x, ...) and likewise filter all exists exists_one sortBy
- maps: keys values merge
- time: timestamp duration getFullYear getMonth getDate getDayOfMonth getDayOfWeek getDayOfYear getHours getMinutes getSeconds getMilliseconds
- optional: has orValue or hasValue value optional.of optional.none; cel.bind(name, value, expression)`;

const fanOut = `name: count-letters
params:
  words: { type: list<string>, default: [alpha, beta] }
steps:
  - if: size(params.words) == 0
    fail: Give at least one word.
  - id: counts
    each: params.words
    as: word
    concurrency: 4
    steps:
      - id: count
        shell: printf %s \${{ word }} | wc -c
        parse: json
      - set: { word: "\${{ word }}", letters: "\${{ steps.count }}" }
result: \${{ steps.counts.map(c, c.letters).sum() }}
`;

const race = `name: race
steps:
  - id: race
    first: true
    parallel:
      - id: hook
        wait: {}
      - id: poll
        repeat: 10
        every: 100ms
        until: steps.probe == "2"
        steps:
          - id: probe
            shell: echo \${{ index }}
  - branch:
      - if: steps.hook != null
        steps: [{ set: called back }]
      - steps: [{ set: "polled \${{ steps.poll }}" }]
finally:
  - shell: echo \${{ run.status }}
`;

/** The help topic `pipeline`. The examples need no params and nothing installed. */
export const pipelineGuide: { text: string; examples: string[] } = { text, examples: [fanOut, race] };
