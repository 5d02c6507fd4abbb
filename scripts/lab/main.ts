// `npm run lab [-- COMMAND...]`: starts a cluster of two nodes with today's build, and gives a shell or runs a command there.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { prepareTier, TIERS } from '../tiers.js';
import { continueEnclosed, isEnclosed } from './enclosure.js';
import { buildImages } from './images.js';
import { labScript } from './isolation.js';
import { Lab, messageOf } from './lab.js';
import { startWorkstation } from './workstation.js';

const RESIZE_MS = 500;

function fail(reason: string): never {
  console.error(`The lab cannot start: ${reason}`);
  process.exit(1);
}

const obstacle = isEnclosed() ? '' : prepareTier(TIERS.cluster);
if (obstacle) fail(obstacle);
await continueEnclosed('lab');

const lab = new Lab();
console.error('Building the images. The first time takes some minutes.');
const archives = await buildImages(lab).catch((error) => fail(messageOf(error)));
console.error('Starting two nodes and CoreDNS.');
const { prefix } = await startWorkstation(lab, archives).catch((error) => fail(messageOf(error)));

const given = process.argv.slice(2);
const isInteractive = given.length === 0 && process.stdin.isTTY;
// The enclosure has no terminal of its own, so without `script` a Ctrl-C in the shell would end the whole lab.
const shell = isInteractive ? ['script', '-qec', 'bash --rcfile "$LAB_RC"', '/dev/null'] : ['bash'];
const [program, ...args] = [...prefix, ...(given.length > 0 ? given : shell)];
const env = { ...process.env, SHELL: '/bin/sh', LAB_RC: labScript('bashrc') };
const child = spawn(program, args, { stdio: 'inherit', env });
// The signal for a resized window does not reach the enclosure either.
if (isInteractive) setInterval(() => child.kill('SIGWINCH'), RESIZE_MS);
const [status] = await once(child, 'exit');
console.error('Removing the cluster.');
process.exit(status ?? 1);
