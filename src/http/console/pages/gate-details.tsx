import { asText, type Json, type JsonObject, readPath } from '../../../interpreter/json.js';
import type { Question } from '../../../interpreter/questions.js';
import type { DocumentPreview } from '../../../service/console/documents.js';
import { Choice, Facts, Field } from './parts.js';
import { Listing, Value } from './values.js';

const textAt = (value: Json | undefined, ...path: string[]) => asText(readPath(value, path));

/** A target may come from a run's data, so it becomes a link only where it is a web address or a run. */
function hrefOf(kind: string, target: string): string | undefined {
  if (kind === 'run') return /^\w+$/.test(target) ? `runs/${target}` : undefined;
  if (kind === 'task') return `runs?${new URLSearchParams({ taskKey: target })}`;
  return kind === 'url' && /^https?:\/\//i.test(target) && URL.canParse(target) ? new URL(target).href : undefined;
}

export function References({ references }: { references: Json | undefined }) {
  if (!Array.isArray(references)) return null;
  return (
    <ul class="references">
      {references.map((reference) => {
        const [kind, target] = [textAt(reference, 'kind'), textAt(reference, 'target')];
        const label = textAt(reference, 'label');
        const href = hrefOf(kind, target);
        const isOutside = href !== undefined && kind === 'url';
        return (
          <li>
            {href ? (
              <a href={href} target={isOutside ? '_blank' : undefined} rel="noreferrer">
                {label || target}
              </a>
            ) : (
              [label, target].filter(Boolean).join(': ')
            )}{' '}
            <small>{isOutside ? new URL(href).host : kind}</small>
          </li>
        );
      })}
    </ul>
  );
}

export function Document({ document, open }: { document: DocumentPreview; open: boolean }) {
  return (
    <details class="document" open={open || 'problem' in document}>
      <summary>
        {document.label} <small>{document.path}</small>
      </summary>
      {'problem' in document ? <p class="note warning">{document.problem}</p> : <Listing text={document.text} />}
      {'bytes' in document && document.shownBytes < document.bytes && (
        <p class="note warning">
          This is only the first {document.shownBytes.toLocaleString('en')} of {document.bytes.toLocaleString('en')}{' '}
          bytes.
        </p>
      )}
    </details>
  );
}

/** The prompt's first paragraph says who asks. The rest repeats the input, for readers who get only the prompt. */
export function ToolCall({ call, prompt, whole }: { call: JsonObject; prompt: string; whole: string }) {
  return (
    <>
      <Value value={prompt.split('\n\n')[0]} whole={whole} prose />
      <section>
        <h3>
          Arguments of <code>{asText(call.tool)}</code>
        </h3>
        <Value value={call.input} whole={whole} />
      </section>
    </>
  );
}

const yesOrNo = [
  { id: 'yes', label: 'Yes' },
  { id: 'no', label: 'No' },
];

export function QuestionField({ question }: { question: Question }) {
  const { id, type, label, required = true } = question;
  const hint = required ? undefined : 'optional';
  if (type === 'text') {
    return (
      <Field label={label} hint={hint}>
        <textarea name={`words.${id}`} rows={2} required={required} />
      </Field>
    );
  }
  const control = type === 'multiple_choice' ? 'checkbox' : 'radio';
  return (
    <fieldset>
      <legend>
        {label} <small>{hint}</small>
      </legend>
      <div class="choices">
        {('options' in question ? question.options : yesOrNo).map((option) => (
          <Choice type={control} name={`choice.${id}`} value={option.id} label={option.label} />
        ))}
      </div>
      <details class="aside">
        <summary>Answer in words instead</summary>
        <textarea name={`words.${id}`} rows={2} aria-label={`In words: ${label}`} />
      </details>
    </fieldset>
  );
}

export function Proposal({ proposal }: { proposal: JsonObject }) {
  const { repository, initial } = proposal;
  const owner = textAt(repository, 'owner');
  const isDraft = (readPath(initial, ['draft']) ?? readPath(initial, ['draftFrom'])) === true;
  return (
    <>
      <Facts
        facts={{
          Repository: owner ? `${owner}/${textAt(repository, 'name')}` : asText(repository),
          Branches: `${asText(proposal.headBranch)} → ${asText(proposal.baseBranch)}`,
          Commit: asText(proposal.headSha),
        }}
      />
      <Field label="Title">
        <input name="title" value={textAt(initial, 'title')} required maxlength={1000} />
      </Field>
      <Field label="Description">
        <textarea name="body" rows={6}>{`\n${textAt(initial, 'body')}`}</textarea>
      </Field>
      <Choice type="checkbox" name="draft" value="true" label="Open as a draft" checked={isDraft} />
    </>
  );
}
