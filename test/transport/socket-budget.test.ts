import { expect, test } from 'vitest';
import { SocketBudget, socketLimit } from '../../src/transport/socket-budget.js';
import { FakeClock, settle } from '../support/fake-clock.js';

test.each([
  ['32768\t60999\n', '1048576', 2823],
  ['1024\t65535\n', 'unlimited', 6451],
  ['32768\t60999\n', '1024', 512],
  ['', '', 2823],
])('the port range %j and a limit of %j descriptors allow %i sockets', (range, descriptors, limit) => {
  const limits = `Max processes  5  5  processes\nMax open files  ${descriptors}  ${descriptors}  files\n`;
  expect(socketLimit((path) => (path.endsWith('limits') ? limits : range))).toBe(limit);
});

function budgetOf(limit) {
  const [budget, clock, overflow] = [new SocketBudget(limit), new FakeClock(), { value: 0 }];
  const sockets = { open: new Set(), most: 0 };
  const openSocket = () => {
    const socket = { close: () => sockets.open.delete(socket) };
    sockets.most = Math.max(sockets.most, sockets.open.add(socket).size);
    return socket;
  };
  const open = (server, mayEvict = true) => {
    const held = { failed: false };
    const socket = budget.limit(
      openSocket,
      server,
      clock,
      overflow,
    )(() => Object.assign(held, { failed: true }), mayEvict);
    return Object.assign(held, { failed: !socket, close: () => socket?.close() });
  };
  return { open, clock, overflow, sockets };
}

test('silent servers hold no more than the bound together, and a healthy one still gets its sockets', async () => {
  const { open, overflow, sockets } = budgetOf(100);
  const [silent, healthy] = [[], []];
  for (let index = 0; index < 1000; index++) {
    silent.push(open(`silent${index % 2}`));
    healthy.push(open('healthy'));
    healthy.at(-20)?.close();
    await (index % 10 === 9 && settle());
  }
  const failures = (held) => held.filter(({ failed }) => failed).length;
  expect([sockets.most, failures(healthy), failures(silent)]).toEqual([100, 0, overflow.value]);
  for (const held of [...silent, ...healthy]) held.close();
  expect(sockets.open.size).toBe(0);
});

test('for one server, only an overdue socket gives way, and only when the server has no other', async () => {
  const { open, clock } = budgetOf(1);
  const [first, second] = [open('one'), open('one')];
  await clock.advance(500);
  expect([first.failed, second.failed, open('one', false).failed]).toEqual([false, true, true]);
  const late = open('one');
  await settle();
  expect([first.failed, late.failed]).toEqual([true, false]);
});
