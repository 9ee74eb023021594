import type { ModelMessage } from 'ai';
import { isJsonObject } from '../../interpreter/json.js';
import type { Entry } from '../../store/agents/tables.js';

/**
 * A transcript as the messages that a provider takes. Another model or a coding agent may have made the earlier calls,
 * so with `hasStrictIds` an id that is repeated, long or oddly spelled is replaced.
 */
export function messagesOf(entries: Entry[], hasStrictIds: boolean): ModelMessage[] {
  const ids = new Set<string>();
  const idOf = (given: string) => {
    const id = hasStrictIds && (ids.has(given) || !/^[\w-]{1,64}$/.test(given)) ? `renamed_${ids.size}` : given;
    ids.add(id);
    return id;
  };
  return entries.flatMap((entry, index): ModelMessage[] => {
    if (entry.role === 'user') {
      // Many servers want the roles to alternate, and a request that was left open should not be taken up again.
      const before = entries[index - 1];
      const isAnswered = !before || (before.role === 'assistant' && before.calls.length === 0 && before.text.trim());
      const asked = { role: 'user' as const, content: entry.text };
      return isAnswered ? [asked] : [{ role: 'assistant', content: '(That run ended here.)' }, asked];
    }
    if (entry.role === 'tool') return [];
    const reasoning = (entry.reasoning ?? []).map((part) => ({ type: 'reasoning' as const, ...part }));
    const text = entry.text.trim() ? [{ type: 'text' as const, text: entry.text }] : [];
    if (entry.calls.length === 0)
      return text.length > 0 ? [{ role: 'assistant', content: [...reasoning, ...text] }] : [];
    const calls = entry.calls.map(({ id, name, input, providerOptions }) => ({
      type: 'tool-call' as const,
      toolCallId: idOf(id),
      // A model can make up a name or an input that its own provider refuses to be shown.
      toolName: name.replace(/[^\w-]/g, '_').slice(0, 64) || '_',
      providerOptions,
      input: isJsonObject(input) ? input : {},
    }));
    // Providers want a result for every call, and a run that was stopped leaves some without one.
    const following = entries.slice(index + 1, index + 1 + calls.length);
    const end = following.findIndex(({ role }) => role !== 'tool');
    const results = calls.map(({ toolCallId, toolName }, place) => {
      const result = end < 0 || place < end ? following[place] : undefined;
      const said = result?.text ?? 'The run was stopped. This call may or may not have been made.';
      // Anthropic refuses an error with no text.
      const value = said.trim() ? said : '(No output.)';
      const type = result?.role === 'tool' && !result.isError ? ('text' as const) : ('error-text' as const);
      return { type: 'tool-result' as const, toolCallId, toolName, output: { type, value } };
    });
    return [
      { role: 'assistant', content: [...reasoning, ...text, ...calls] },
      { role: 'tool', content: results },
    ];
  });
}

/** A signature binds reasoning to the instructions and tools of its run, so no later run may send it. */
export function withoutSignedReasoning(entry: Entry): Entry {
  const isSigned = entry.role === 'assistant' && entry.reasoning?.some(({ providerOptions }) => providerOptions);
  return isSigned ? withoutReasoning(entry) : entry;
}

export function withoutReasoning(entry: Entry): Entry {
  return entry.role === 'assistant' ? { ...entry, reasoning: [] } : entry;
}
