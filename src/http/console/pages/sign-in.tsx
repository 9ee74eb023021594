import type { Caller } from '../../../service/access.js';
import { Frame } from './frame.js';
import { Field } from './parts.js';

type Props = { link?: { code: string; holder: Caller }; next: string; problem?: string };

/** A link only shows a button, so that a chat's preview of it does not use it up. */
export function SignInPage({ link, next, problem }: Props) {
  return (
    <Frame title="Sign in">
      <form class="card narrow" method="post" action="sign-in">
        <h1>Sign in</h1>
        {problem && (
          <p class="problem" role="alert">
            {problem}
          </p>
        )}
        <input type="hidden" name="next" value={next} />
        {link ? (
          <>
            <input type="hidden" name="code" value={link.code} />
            <p>
              This link signs you in as <b>{link.holder.name}</b>, with {link.holder.access} access. It works once.
            </p>
          </>
        ) : (
          <>
            <p>
              Run <code>holdfast console</code> and open the link that it prints, or use a token.
            </p>
            <Field label="Token">
              <input type="password" name="token" required autocomplete="current-password" placeholder="hf_…" />
            </Field>
          </>
        )}
        <button type="submit" class="primary" autofocus={link !== undefined}>
          Sign in
        </button>
      </form>
    </Frame>
  );
}
