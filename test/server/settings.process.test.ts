import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, test } from 'vitest';
import { encodeQuery, framed, splitAddress } from '../../scripts/lab/client.js';
import { startAgent, testLab } from '../support/servers.js';

const objectsIn = (text) => text.trim().split('\n').map(JSON.parse);

test('timeouts closes a connection that never asks, and keeps one that has', async () => {
  const lab = testLab();
  const agent = await startAgent(lab, [
    '--config',
    lab.file('Corefile', '. {\nwhoami\ntimeouts {\nread 1s\nidle 45s\n}\n}'),
  ]);
  const [asking, mute] = [connect(splitAddress(agent.dns)), connect(splitAddress(agent.dns))];
  lab.defer(() => asking.destroy());
  const ask = () => {
    asking.write(framed(encodeQuery('x.example')));
    return once(asking, 'data');
  };
  await ask();
  await once(mute.resume(), 'close');
  await ask();
  expect(await agent.metric('neardns_tcp_connections')).toBe(1);
});

test('with --log-format json every line is JSON, from the start to the stop, and so is a refusal to start', async () => {
  const lab = testLab();
  const flags = (text) => ['--log-format', 'json', '--config', lab.file('Corefile', text)];
  const agent = await startAgent(lab, flags('. {\nwhoami\nlog\ndebug\n}'));
  await agent.query('x.example');
  await agent.stop();
  expect(new Set(objectsIn(agent.stdout).map(({ log }) => log))).toEqual(
    new Set(['process', 'status', 'history', 'query']),
  );

  const refused = lab.launch(['resolver', '--listen', agent.dns, ...flags('. {\nwhoamy\n}')]);
  await refused.waitFor(/whoamy.*\n/);
  expect(objectsIn(refused.stderr)).toMatchObject([{ level: 'ERROR', message: expect.stringMatching(/Corefile:2: /) }]);
});
