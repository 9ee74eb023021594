import { type ShownWait, waitsPerPage } from '../../../service/console/shown-waits.js';
import { useVisit } from '../visit.js';
import { Frame } from './frame.js';
import { Empty, Pager } from './parts.js';
import { WaitCard } from './wait-card.js';

export function InboxPage({ gates, offset }: { gates: ShownWait[]; offset: number }) {
  const total = useVisit().session?.openGates ?? 0;
  const next = offset + waitsPerPage;
  return (
    <Frame title={total > 0 ? `Inbox (${total})` : 'Inbox'} section="Inbox" live={offset === 0}>
      <div class="column">
        <header class="heading" id="heading">
          <h1>Inbox</h1>
          <p>Gates and tool calls that wait for a person, oldest first.</p>
        </header>
        {gates.map((gate) => (
          <WaitCard wait={gate} />
        ))}
        {total === 0 && <Empty title="Nothing to decide">A request shows here as soon as a run makes one.</Empty>}
        <Pager name="offset" next={next < total ? next : undefined} />
      </div>
    </Frame>
  );
}
