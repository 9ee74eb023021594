import type { JsonObject } from '../../interpreter/json.js';
import type { RuntimeTool } from '../agents/purpose.js';

export type Review = { verdict: 'approved' | 'changes_requested'; body: string };

export const reviewDemand =
  'Before you finish, call the tool publish_review once, with your verdict and your findings. Only that call counts as your review.';

export function expectsReview(expected: string[]): boolean {
  const outcomes = ['review_approved', 'review_changes_requested'];
  return expected.length > 0 && expected.every((outcome) => outcomes.includes(outcome));
}

export function reviewIn(notes: JsonObject): Review | undefined {
  return notes.review as Review | undefined;
}

export function publishReviewTool(notes: JsonObject): RuntimeTool {
  return {
    name: 'publish_review',
    description: 'Publishes your review, which decides how the workflow goes on. The verdict cannot be changed.',
    inputSchema: {
      type: 'object',
      properties: {
        verdict: { type: 'string', enum: ['approved', 'changes_requested'] },
        body: { type: 'string', maxLength: 100_000, description: 'Your findings, and what must change.' },
      },
      required: ['verdict', 'body'],
    },
    call(input) {
      const { verdict, body } = input as Review;
      const earlier = reviewIn(notes)?.verdict ?? verdict;
      if (earlier !== verdict) return { error: `You have already published the verdict "${earlier}". It stands.` };
      notes.review = { verdict, body };
      return { value: { published: true } };
    },
  };
}
