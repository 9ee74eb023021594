import type { Reply } from './tool.js';

/** Some hosts show the model only the text and others only the structured content, so each holds the whole reply. */
export function toolResult(reply: Reply) {
  return {
    content: [{ type: 'text' as const, text: JSON.stringify(reply) }],
    structuredContent: reply,
    ...(reply.ok ? {} : { isError: true }),
  };
}
