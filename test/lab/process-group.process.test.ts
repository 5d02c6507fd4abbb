import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, test } from 'vitest';
import { freeAddress, splitAddress } from '../../scripts/lab/client.js';
import { until } from '../../scripts/lab/lab.js';
import { repoPath } from '../support/fixtures.js';
import { testLab } from '../support/servers.js';

/** A shell with a child of its own, which shows that it lives by keeping a connection open. */
async function shellWithChild() {
  const { host, port } = splitAddress(await freeAddress());
  const server = `require('net').createServer().listen(${port}, '${host}'); setTimeout(process.exit, 600_000)`;
  async function connection() {
    const socket = await until('the child', async () => {
      const attempt = connect(port, host);
      await once(attempt, 'connect');
      return attempt;
    });
    return {
      ended: new Promise((resolve) =>
        socket
          .on('error', () => {})
          .on('close', resolve)
          .resume(),
      ),
    };
  }
  return { command: ['sh', '-c', '"$0" -e "$1" & wait', process.execPath, server], connection };
}

test("a program's signal to its own group reaches neither the test nor another program", async () => {
  const lab = testLab();
  const bystander = lab.start(['sleep', 600]);
  expect(await lab.start(['sh', '-c', 'kill -s USR2 0; sleep 600']).exited).toBe('SIGUSR2');
  expect(await bystander.stop('SIGTERM')).toBe('SIGTERM');
});

test.each([
  ['the lab closes', (lab) => lab.close()],
  ['the program is killed', (_, shell) => shell.signal('SIGKILL')],
])("a program's children end when %s", async (_, act) => {
  const lab = testLab();
  const { command, connection } = await shellWithChild();
  const shell = lab.start(command);
  const { ended } = await connection();
  act(lab, shell);
  await ended;
  expect(await shell.exited).toBe('SIGKILL');
});

test("a program's children end when the lab's own process is killed", async () => {
  const { command, connection } = await shellWithChild();
  const script = `import { spawnGroup } from './scripts/lab/process-group.ts';
    spawnGroup(${JSON.stringify(command)}, 'pipe', {});`;
  const owner = testLab().start([process.execPath, '--import', 'tsx', '--input-type=module', '-e', script], {
    cwd: repoPath('.'),
  });
  const { ended } = await connection();
  expect(await owner.stop('SIGKILL')).toBe('SIGKILL');
  await ended;
});

test('the number of a program that has ended is not given out', async () => {
  const program = testLab().start(['true']);
  expect(program.pid).toBeGreaterThan(1);
  await program.exited;
  expect(() => program.pid).toThrow('the program has ended');
});
