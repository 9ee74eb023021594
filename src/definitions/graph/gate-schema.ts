import { z } from 'zod';
import { questionsSchema } from '../../interpreter/questions.js';
import { exactReference, flag, text } from './scalar-schemas.js';

const reference = z
  .strictObject({ kind: z.enum(['task', 'session', 'run', 'url']), target: text, label: text.optional() })
  .refine(({ kind, target }) => kind !== 'url' || /^(https?:\/\/|\$\{)/i.test(target), {
    error: 'start the URL with http:// or https://',
    path: ['target'],
  });

const documents = z
  .array(z.strictObject({ key: text, label: text, path: text, sourceSessionUlid: text.optional() }))
  .max(5)
  .refine((all) => new Set(all.map(({ key }) => key)).size === all.length, 'give each document its own key');

const pullRequestProposal = z.strictObject({
  repository: z.union([text, z.strictObject({ owner: text, name: text })]),
  remoteName: text.optional(),
  baseBranch: text,
  headBranch: text,
  headSha: text.optional(),
  writerSessionUlid: text.optional(),
  evidenceDigest: text.optional(),
  evidence: z.strictObject({ runUlid: text, stepRunUlid: text }).optional(),
  initial: z
    .strictObject({
      title: text,
      body: z.string(),
      draft: z.boolean().optional(),
      draftFrom: exactReference().optional(),
    })
    .refine((initial) => !('draft' in initial && 'draftFrom' in initial), 'keep either "draft" or "draftFrom"'),
});

export const humanGateSchema = z
  .strictObject({
    prompt: text,
    approvalText: text.optional(),
    rejectionText: text.optional(),
    enabled: flag.optional(),
    references: z.array(reference).max(8).optional(),
    preview: z.strictObject({ documents }).optional(),
    feedback: z
      .strictObject({ sourceSessionUlid: text, taskKey: text.optional(), reviewId: text.optional() })
      .optional(),
    pullRequestProposal: pullRequestProposal.optional(),
    questions: z.union([questionsSchema, exactReference('a list of questions')]).optional(),
  })
  .refine((gate) => !gate.feedback || gate.preview?.documents.length, {
    error: 'it needs at least one document in "preview.documents"',
    path: ['feedback'],
  })
  .refine((gate) => !gate.questions || !(gate.feedback || gate.pullRequestProposal), {
    error: 'it cannot be combined with "feedback" or "pullRequestProposal"; use a second gate',
    path: ['questions'],
  });
