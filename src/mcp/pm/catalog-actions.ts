import { z } from 'zod';
import { compileDefinition } from '../../definitions/compile.js';
import { requireAccess } from '../../service/access.js';
import { definitionView, listDefinitions } from '../../service/catalog/browsing.js';
import { selectDefinition } from '../../service/catalog/lookup.js';
import { previewRetirement, setLifecycle } from '../../service/catalog/retirement.js';
import { saveDefinition } from '../../service/catalog/saving.js';
import { validate } from '../../service/catalog/validation.js';
import { textPage } from '../../service/paging.js';
import { Refusal } from '../../service/refusal.js';
import { action } from '../actions.js';
import { count, flag, text } from '../arguments.js';
import { catalogCursor, defaultPageChars, fittingPage, textPaging } from './pages.js';
import { audit, clientRequestId, compileSource, reason, source } from './shared.js';

const optionalText = text().optional();
const lifecycleStatus = z.enum(['active', 'retired']).optional();
const exactVersion = { workflowKey: text(), version: text(), expectedContentHash: text() };

const hello = `schemaVersion: 1
workflow:
  key: demo.hello
  name: Say hello
  version: 1.0.0
  inputs: { who: { type: string, default: world } }
  outputs: { greeting: { type: string, required: true } }
  outputMappings: { greeting: "\${steps.greet.outputs.text}" }
  steps:
    - key: greet
      name: Greet
      kind: tool
      tool: { id: command, action: run }
      inputs: { command: "printf 'hello %s' \${workflow.inputs.who}" }
      outputs: { text: $.normalized.stdout }
`;
export const helloExample = { definitionYaml: hello };
const helloVersion = { workflowKey: 'demo.hello', version: '1.0.0', expectedContentHash: '<contentHash>' };

export const catalogActions = {
  list: action({
    summary: 'List saved definitions, by key and newest version first.',
    guidance: 'Retired versions are listed only with lifecycleStatus "retired". detail "full" adds inputs and outputs.',
    access: 'view',
    args: {
      workflowKey: optionalText,
      packKey: optionalText,
      capabilityKey: optionalText,
      query: optionalText,
      lifecycleStatus,
      latestOnly: flag,
      detail: z.enum(['summary', 'full']).optional(),
      limit: count(500, 50),
      cursor: catalogCursor,
    },
    examples: [{ workflowKey: 'demo.hello', latestOnly: true, detail: 'full' }],
    run(args, context) {
      const read = (limit: number) => listDefinitions(context.service, { lifecycleStatus: 'active', ...args, limit });
      return fittingPage(context, args, read, (page) => page.definitions);
    },
  }),

  get: action({
    summary: 'Read one saved definition.',
    guidance: 'A contentHash also finds a revision that was overwritten. offset and limitChars page a large one.',
    access: 'view',
    args: {
      workflowKey: optionalText,
      version: optionalText,
      contentHash: optionalText,
      capabilityKey: optionalText,
      lifecycleStatus,
      ...textPaging,
    },
    examples: [{ workflowKey: 'demo.hello', version: '1.0.0' }],
    async run({ offset, limitChars, ...selector }, { service }) {
      const { row, revision } = await selectDefinition(service.store.db, selector);
      const definition = definitionView(row, revision);
      if (offset === undefined && limitChars === undefined)
        return { definition: { ...definition, definitionJson: revision.definition } };
      return { definition, definitionPage: textPage(revision.definition, offset ?? 0, limitChars ?? defaultPageChars) };
    },
  }),

  validate: action({
    summary: 'Check a definition without saving it.',
    guidance:
      'Each diagnostic has a line, a column and the fix. What is not installed is a warning here, and refuses a start.',
    access: 'view',
    args: { ...source, capabilityKey: optionalText },
    examples: [helloExample],
    async run({ capabilityKey, ...given }, { service }) {
      if (capabilityKey === undefined) return validate(service, compileSource(given));
      if (given.definitionYaml !== undefined || given.definitionJson !== undefined) {
        throw new Refusal('invalid_request', 'Give exactly one of definitionYaml, definitionJson and capabilityKey.');
      }
      const { revision } = await selectDefinition(service.store.db, { capabilityKey });
      return validate(service, compileDefinition({ json: revision.definition }));
    },
  }),

  save_definition: action({
    summary: 'Validate a definition and save it under its key and version.',
    guidance:
      'Raise the version when behaviour changes. To replace a version, give overwrite: true and its current expectedContentHash. Runs under way keep the revision that they started with.',
    access: 'full',
    args: {
      ...source,
      packKey: optionalText,
      capabilityKey: optionalText,
      sourceRelpath: optionalText,
      overwrite: flag,
      expectedContentHash: optionalText,
      actorHandle: optionalText,
      clientRequestId,
    },
    examples: [helloExample],
    run: (args, { service, request }) => saveDefinition(service, request, compileSource(args), args),
  }),

  delete_definition: action({
    summary: 'Preview what blocks retiring a version. Only an operator can retire it.',
    guidance: 'With preview: true, leave out actorHandle, reason and clientRequestId. Retiring keeps the runs.',
    access: 'view',
    args: { ...exactVersion, preview: flag, ...audit },
    examples: [{ ...helloVersion, preview: true }],
    async run({ preview, actorHandle, reason, clientRequestId, ...version }, { service, request, caller }) {
      if (preview) {
        if ((actorHandle ?? reason ?? clientRequestId) === undefined) return previewRetirement(service, version);
        throw new Refusal(
          'invalid_request',
          'A preview changes nothing, so leave out actorHandle, reason and clientRequestId.',
        );
      }
      requireAccess(caller, 'operator', 'Retiring a definition (without preview: true)');
      if (reason === undefined) throw new Refusal('invalid_request', 'Give the reason for retiring it, as `reason`.');
      return setLifecycle(service, request, { ...version, actorHandle, reason }, 'retired');
    },
  }),

  restore_definition: action({
    summary: 'Make a retired version active again. Operators only.',
    access: 'operator',
    args: { ...exactVersion, ...audit, reason },
    examples: [{ ...helloVersion, reason: 'Still in use.' }],
    run: (args, { service, request }) => setLifecycle(service, request, args, 'active'),
  }),
};
