import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { inTurns, report, timed } from '../measure.mjs';
import { Rig } from '../rig.mjs';

export default async function startUp(use) {
  const rig = await use(new Rig().start());
  const handshake = async () => {
    let connection;
    const tookMs = await timed(async () => {
      connection = await rig.connect('stdio');
    });
    await connection.close();
    return tookMs;
  };
  const commands = {
    '`holdfast mcp` handshake': handshake,
    '`holdfast --help`': () => timed(() => rig.cli('--help')),
    '`holdfast status`': () => timed(() => rig.cli('status')),
  };
  const emptyNode = () => timed(() => promisify(execFile)(process.execPath, ['-e', '']));
  for (const [name, command] of Object.entries(commands)) {
    report.within(name, await inTurns({ rounds: 12 }, command, emptyNode), 'empty Node process', 4);
  }
}
