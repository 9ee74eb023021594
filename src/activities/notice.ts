import { messageOf } from '../interpreter/failure.js';
import { readPath } from '../interpreter/json.js';
import type { EffectContext } from './effect.js';
import { httpEffect } from './effects/http.js';
import { Redactor } from './redaction.js';
import { withSecrets } from './secrets.js';
import type { Settings } from './settings.js';

export type Notice = { text: string; runId: string | null; status: string; link: string };

/** Where a chat service would see a mention or a disguised link begin. */
const chatMarkup = /<(?=[!@#]|[a-z]+:)|@(?=everyone|here|channel|all)/gi;

export function consoleLink(settings: Settings, runId: string): string {
  return `${settings.publicUrl}/console/runs/${runId}`;
}

/** Gives the cause of a failure. That never quotes the URL or the answer: a webhook's URL is its credential. */
export async function postNotice(
  settings: Settings,
  urlTemplate: string,
  notice: Notice,
  context: Pick<EffectContext, 'idempotencyKey' | 'signal'>,
): Promise<string | undefined> {
  const redactor = new Redactor();
  try {
    const url = withSecrets(settings, urlTemplate);
    redactor.add(url);
    if (!URL.canParse(url) || !/^https?:/i.test(url)) return 'notify.url is not an http or https URL.';
    const json = { ...notice, text: notice.text.replace(chatMarkup, '$& ') };
    const result = await httpEffect().run({ method: 'POST', url, json }, context);
    if (result.status !== 'failed') return undefined;
    const status = Number(readPath(result.value, ['status']));
    return status < 400 ? undefined : `notify.url answered ${status}.`;
  } catch (thrown) {
    return redactor.text(messageOf(thrown));
  }
}
