import { z } from 'zod';
import { StepFailure } from '../interpreter/failure.js';
import { asText, clip } from '../interpreter/json.js';
import { appendEvents } from '../store/events.js';
import { newId } from '../store/ids.js';
import { decodeIfAny, encode } from '../store/json-text.js';
import { lockRun } from '../store/runs.js';
import type { Store } from '../store/store.js';
import { anyJson, name, parseArguments } from './effects/arguments.js';
import type { BuiltInTool } from './effects/tool.js';
import { consoleLink, postNotice } from './notice.js';
import type { Settings } from './settings.js';

const keyed = z.object({
  key: name,
  value: anyJson.optional(),
});

export function builtInTools(store: Store, settings: Settings): Record<string, BuiltInTool> {
  return {
    pm_generate_ulid: { repeatSafe: true, run: async () => ({ ulid: newId() }) },

    'gc.retain': {
      repeatSafe: true,
      async run(inputs) {
        const { key, value = null } = parseArguments(keyed, inputs);
        await store.write(({ db, now }) => {
          const kept = { value: encode(value), updatedAt: now };
          const insert = db.insertInto('retained').values({ key, ...kept });
          return insert.onConflict((conflict) => conflict.column('key').doUpdateSet(kept)).execute();
        });
        return null;
      },
    },

    'gc.recall': {
      repeatSafe: true,
      async run(inputs) {
        const { key } = parseArguments(keyed, inputs);
        const row = await store.db.selectFrom('retained').select('value').where('key', '=', key).executeTakeFirst();
        return decodeIfAny(row?.value) ?? null;
      },
    },

    'gc.notify': {
      repeatSafe: false,
      async run(inputs, context) {
        const { runId, stepKey, ref } = context;
        const text = clip(asText(inputs.message), 16_000);
        await store.write(async (tx) => {
          const run = await lockRun(tx, runId);
          if (run)
            await appendEvents(tx, run, [
              { type: 'notification', identity: ref, stepKey, detail: { payload: { message: text } } },
            ]);
        });
        const url = settings.config().notify?.url;
        if (!url) return null;
        const notice = { text, runId, status: 'running', link: consoleLink(settings, runId) };
        const problem = await postNotice(settings, url, notice, context);
        if (problem) throw new StepFailure('notify_failed', problem);
        return null;
      },
    },
  };
}
