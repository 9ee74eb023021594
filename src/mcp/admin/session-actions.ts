import { deleteSession } from '../../service/sessions/deletion.js';
import { sessionOverview } from '../../service/sessions/listing.js';
import { action } from '../actions.js';
import { count, text } from '../arguments.js';

export const sessionActions = {
  list_sessions: action({
    summary: 'List sessions, newest first.',
    access: 'view',
    args: { limit: count(200, 50), before: text(100).optional() },
    run: (page, { service }) => sessionOverview(service, page),
  }),

  delete_session: action({
    summary: 'Delete an idle session with its conversation, and its worktree if that holds nothing.',
    access: 'full',
    args: { sessionUlid: text(100) },
    run: ({ sessionUlid }, { service, request }) => deleteSession(service, request, sessionUlid),
  }),
};
