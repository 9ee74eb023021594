import type { Child, PropsWithChildren } from 'hono/jsx';
import ms from 'ms';
import { useLink, useVisit } from '../visit.js';

type Hidden = Record<string, string | number | undefined>;

export function Form({ action, hidden, children }: PropsWithChildren<{ action: string; hidden?: Hidden }>) {
  const { session, here } = useVisit();
  const fields = Object.entries({ formToken: session?.formToken, back: here, ...hidden });
  return (
    <form method="post" action={action} data-sent-by-script>
      {fields.map(([name, value]) => value !== undefined && <input type="hidden" name={name} value={value} />)}
      {children}
      <p class="problem" role="alert" data-kept />
    </form>
  );
}

export function Field({ label, hint, children }: PropsWithChildren<{ label: string; hint?: string }>) {
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: the control is the child
    <label class="field">
      <span>
        {label} {hint && <small>{hint}</small>}
      </span>
      {children}
    </label>
  );
}

export function Reason({ required }: { required?: boolean }) {
  return (
    <Field label="Reason" hint={required ? undefined : 'optional'}>
      <input name="reason" required={required} maxlength={2000} />
    </Field>
  );
}

export function Submit({ label, tone, back }: { label: string; tone: string; back?: string }) {
  return (
    <div class="actions">
      <button type="submit" class={tone}>
        {label}
      </button>
      {back && (
        <a class="button" href={back}>
          Go back
        </a>
      )}
    </div>
  );
}

export function Choice(props: { type: string; name: string; value: string; label: string; checked?: boolean }) {
  const { label, ...input } = props;
  return (
    <label class="choice">
      <input {...input} />
      <span>{label}</span>
    </label>
  );
}

export function Status({ status }: { status: string }) {
  return <span class={`status ${status}`}>{status}</span>;
}

/** To the minute, so that a page at rest stays the same between two looks. */
export function When({ at }: { at: number }) {
  const ageMs = Date.now() - at;
  const span = ms(Math.abs(ageMs), { long: true });
  const relative = ageMs < 0 ? `in ${span}` : ageMs < 60_000 ? 'just now' : `${span} ago`;
  const iso = new Date(at).toISOString();
  return (
    <time datetime={iso} title={iso}>
      {relative}
    </time>
  );
}

export function Facts({ facts }: { facts: Record<string, Child> }) {
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          Boolean(value) && (
            <div>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Empty({ title, children }: PropsWithChildren<{ title: string }>) {
  return (
    <div class="empty" id="empty">
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

/** `name` is the query parameter that holds the position. */
export function Pager({ name, next }: { name: string; next: string | number | null | undefined }) {
  const isFirst = useLink({ [name]: undefined }) === useLink({});
  const [first, later] = [useLink({ [name]: undefined }) || './', useLink({ [name]: next ?? undefined })];
  if (isFirst && !next) return null;
  return (
    <nav class="pager" id={`pager-${name}`} aria-label="Pages">
      {!isFirst && (
        <a class="button" href={first}>
          First page
        </a>
      )}
      {Boolean(next) && (
        <a class="button" href={later}>
          Next page
        </a>
      )}
    </nav>
  );
}
