import { asText } from '../interpreter/json.js';
import type { CloseWait, OpenWait } from '../interpreter/protocol.js';
import { questionsProblem } from '../interpreter/questions.js';
import { withAwaitedCall } from '../store/agents/approvals.js';
import { decode } from '../store/json-text.js';
import { sendMessage } from '../store/outbox.js';
import type { Tx } from '../store/store.js';
import type { RunRow } from '../store/tables.js';
import { findRound, insertWait, keptDeliveries, settleWait, useDelivery } from '../store/waits.js';

export async function openWait(tx: Tx, run: RunRow, change: OpenWait): Promise<void> {
  const known = await findRound(tx.db, run.id, change.round);
  if (known) {
    // Temporal is repeating a task, and the run may have read the settlement before it was ready for it.
    if (known.settlement) await sendMessage(tx, run, decode(known.settlement));
    return;
  }
  const handles = change.authorizedHandles;
  const gate = change.gate && (await withAwaitedCall(tx.db, run.id, change.gate));
  const authorizedHandles = handles === undefined ? undefined : [handles].flat(2).map(asText).filter(Boolean);
  const wait = await insertWait(tx, run, { ...change, gate, authorizedHandles }, 'waiting');
  const asksQuestions = gate?.questions !== undefined || change.outcomes.includes('answered');
  const problem = gate && asksQuestions && questionsProblem(gate.questions ?? null);
  if (problem)
    return settleWait(tx, run, wait, 'cancelled', { error: { category: 'questions_invalid', message: problem } });
  const kept = gate ? undefined : await keptDeliveries(tx.db, run.id, change.waitId).limit(1).executeTakeFirst();
  if (kept) await useDelivery(tx, run, wait, kept);
}

/** Where a delivery got there first, its message is already on its way. */
export async function closeWait(tx: Tx, run: RunRow, change: CloseWait): Promise<void> {
  const wait = await findRound(tx.db, run.id, change.round);
  if (!wait) await insertWait(tx, run, { ...change, outcomes: [] }, 'skipped');
  else if (wait.status === 'waiting') await settleWait(tx, run, wait, change.as);
}
