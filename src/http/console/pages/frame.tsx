import type { PropsWithChildren } from 'hono/jsx';
import { useVisit } from '../visit.js';
import { Form } from './parts.js';

type Section = 'Inbox' | 'Runs' | 'Catalog';
const sections: [Section, string][] = [
  ['Inbox', './'],
  ['Runs', 'runs'],
  ['Catalog', 'catalog'],
];

/** A `live` page keeps itself up to date. */
export function Frame(props: PropsWithChildren<{ title: string; section?: Section; live?: boolean }>) {
  const { base, session } = useVisit();
  return (
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <meta name="color-scheme" content="light dark" />
        <base href={base} />
        <title>{`${props.title} · Holdfast`}</title>
        <link rel="icon" href={`${base}assets/icon.svg`} />
        <link rel="stylesheet" href={`${base}assets/console.css`} />
        <script type="module" src={`${base}assets/console.js`} />
      </head>
      <body>
        <header id="bar">
          <a class="brand" href="./" aria-label="Holdfast">
            <img src="assets/icon.svg" alt="" width="24" height="24" />
            <span>Holdfast</span>
          </a>
          {session && (
            <>
              <nav aria-label="Sections">
                {sections.map(([name, href]) => (
                  <a href={href} aria-current={name === props.section ? 'page' : undefined}>
                    {name}
                    {name === 'Inbox' && session.openGates > 0 && <span class="count">{session.openGates}</span>}
                  </a>
                ))}
              </nav>
              <span class="who">
                {session.caller.name}
                {session.caller.name !== session.caller.access && ` (${session.caller.access})`}
              </span>
              <Form action="sign-out">
                <button type="submit" class="quiet">
                  Sign out
                </button>
              </Form>
            </>
          )}
        </header>
        <main id="main" data-live={props.live ? '' : undefined}>
          {props.children}
        </main>
        <output id="notice" />
      </body>
    </html>
  );
}
