// Every page works without this script. It keeps a page up to date in place, and sends forms without leaving it.

const lookEveryMs = 1500;
const notice = document.getElementById('notice');
let shownVersion = '';
let looks = 0;
let noticeTimer;

function say(text, { stays = false } = {}) {
  notice.textContent = text;
  clearTimeout(noticeTimer);
  if (text && !stays) noticeTimer = setTimeout(() => say(''), 4000 + 60 * text.length);
}

/** Changes `shown` to match `fresh`. Nodes that stay keep their typed text, focus, scroll position and open state. */
function update(shown, fresh) {
  if (shown.isEqualNode(fresh) || shown.dataset?.kept !== undefined) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === 'open' || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  updateChildren(shown, fresh);
}

function updateChildren(shown, fresh) {
  const keyOf = (node) => `${node.nodeName}#${node.id ?? ''}`;
  const unused = new Map();
  for (const node of [...shown.childNodes].reverse()) {
    if (!unused.has(keyOf(node))) unused.set(keyOf(node), []);
    unused.get(keyOf(node)).push(node);
  }
  const pairs = [...fresh.childNodes].map((node) => [unused.get(keyOf(node))?.pop(), node]);
  const gone = new Set([...unused.values()].flat());
  for (const node of gone) {
    if (node.dataset?.lingers === undefined) node.remove();
    else markClosed(node);
  }
  let next = shown.firstChild;
  for (const [old, node] of pairs) {
    while (gone.has(next)) next = next.nextSibling;
    if (old && old === next) next = next.nextSibling;
    else shown.insertBefore(old ?? node, next);
    if (old) update(old, node);
  }
}

/** A request that closed elsewhere stays in its place. Otherwise the next one would slide under the pointer. */
function markClosed(card) {
  if (card.classList.contains('callback') && !card.querySelector('details[open]')) return card.remove();
  card.classList.add('closed');
  card.querySelector('.tag').textContent = 'No longer open';
  for (const button of card.querySelectorAll('button')) button.disabled = true;
}

async function refresh() {
  const look = ++looks;
  const response = await fetch(location.href, { headers: { 'If-None-Match': shownVersion } });
  const html = await response.text();
  if (look !== looks) return;
  if (response.redirected) throw new Error('You are signed out. Reload the page to sign in.');
  if (response.status === 404) throw new Error('This run has been deleted.');
  if (response.status === 304) return;
  if (!response.ok) throw new Error('The service cannot answer at the moment. This page may be out of date.');
  shownVersion = response.headers.get('ETag') ?? '';
  const fresh = new DOMParser().parseFromString(html, 'text/html');
  document.title = fresh.title;
  for (const id of ['bar', 'main']) update(document.getElementById(id), fresh.getElementById(id));
}

const causeOf = (error) => (error instanceof TypeError ? 'The service cannot be reached.' : error.message);

async function stayLive() {
  for (let waitMs = lookEveryMs, wasLost = false; ;) {
    await new Promise((resolve) => setTimeout(resolve, waitMs));
    if (document.hidden) continue;
    const startedAt = performance.now();
    try {
      await refresh();
      if (wasLost) say('');
      wasLost = false;
    } catch (error) {
      say(causeOf(error), { stays: true });
      wasLost = true;
    }
    // A page that is costly to make is asked for less often.
    waitMs = Math.min(15_000, Math.max(lookEveryMs, 5 * (performance.now() - startedAt)));
  }
}

async function send(form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  const response = await fetch(form.action, { method: 'POST', body, headers: { Accept: 'application/json' } });
  const reply = await response.json().catch(() => ({}));
  if (!reply.location) throw new Error(reply.problem ?? reply.error?.message ?? `HTTP ${response.status}`);
  const place = ({ pathname, search }) => pathname.replace(/\/$/, '') + search;
  if (place(new URL(reply.location, location.href)) !== place(location)) {
    if (reply.notice) sessionStorage.setItem('notice', reply.notice);
    return location.assign(reply.location);
  }
  form.closest('[data-lingers]')?.remove();
  say(reply.notice);
  await refresh();
}

const sending = new WeakSet();

document.addEventListener('submit', async (event) => {
  const form = event.target;
  if (form.dataset.sentByScript === undefined) return;
  event.preventDefault();
  if (sending.has(form)) return;
  sending.add(form);
  const problem = form.querySelector('.problem');
  problem.textContent = '';
  form.ariaBusy = 'true';
  await send(form, event.submitter).catch((error) => {
    problem.textContent = causeOf(error);
  });
  form.ariaBusy = null;
  sending.delete(form);
});

document.addEventListener('click', async (event) => {
  // The second half of a double click could land on the next request's button.
  if (event.detail > 1 && event.target.closest('button')) return event.preventDefault();
  const link = event.target.closest('a[data-in-place]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState(null, '', link.getAttribute('href'));
  await refresh().catch((error) => say(causeOf(error)));
  const panel = document.getElementById('step');
  panel.scrollIntoView({ block: 'nearest' });
  const byKeyboard = event.detail === 0;
  if (byKeyboard) panel.focus();
});

function showChosenStep() {
  const graph = document.getElementById('graph');
  const step = graph?.querySelector('[aria-current]');
  if (!step) return;
  const [outer, inner] = [graph.getBoundingClientRect(), step.getBoundingClientRect()];
  const below = inner.bottom > outer.bottom ? inner.top - outer.top - outer.height / 2 : 0;
  graph.scrollBy(inner.left - outer.left - (outer.width - inner.width) / 2, below);
}

say(sessionStorage.getItem('notice') ?? '');
sessionStorage.removeItem('notice');
showChosenStep();
if (document.querySelector('[data-live]')) stayLive();
