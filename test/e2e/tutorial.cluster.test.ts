import { expect, inject, test } from 'vitest';
import { until } from '../../scripts/lab/lab.js';
import { startWorkstation } from '../../scripts/lab/workstation.js';
import { read } from '../support/docs.js';
import { repoPath } from '../support/fixtures.js';
import { PATIENCE_MS } from '../support/real-cluster.js';
import { testLab } from '../support/servers.js';

const CHANGES_THE_CLUSTER = /helm (install|upgrade|uninstall)|kill-agent/;
/** These parts of the shown output are different in each run. */
const VARYING = /[\d.]+ ms|\b[\d.]+s\b|\d\d:\d\d:\d\d|\d+ queries unseen/;

/** In the shown output, "..." stands for any text, and any space for a line's end. */
function patternOf(shown) {
  const literal = (text) => text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&').replace(/\s+/g, '\\s+');
  const parts = shown.split('...').map((part) => part.trim().split(VARYING).map(literal).join('[\\w.: ]+'));
  return new RegExp(`^\\s*${parts.join('.*')}\\s*$`, 's');
}

/** Gives the commands of each console block of a page, with what the page shows them printing. */
function stepsOf(page) {
  return [...read(page).matchAll(/```console\n([^`]*)```/g)].map(([, block]) => {
    const COMMAND = /^\$ ((?:.*[\\&|]\n)*.*)\n/gm;
    const commands = [...block.matchAll(COMMAND)].map(([, command]) => command).join('\n');
    return { commands, shown: patternOf(block.replace(COMMAND, '')) };
  });
}

test("the tutorial's commands print what it shows", async () => {
  const lab = testLab();
  const workstation = await startWorkstation(lab, inject('archives'));
  const steps = stepsOf('docs/tutorial.md');
  expect(steps.length).toBeGreaterThan(5);
  for (const { commands, shown } of steps) {
    async function run() {
      const { stdout, output } = await workstation.attempt(['bash', '-ec', commands], { cwd: repoPath('') });
      if (!shown.test(stdout)) throw new Error(`${commands}\nshould print ${shown}, but prints:\n${output}`);
      return true;
    }
    // A reader is slower than this test, and would repeat a command that came before the cluster was ready.
    await (CHANGES_THE_CLUSTER.test(commands) ? run() : until('the shown output', run, PATIENCE_MS, 2000));
  }
  expect(await workstation.run(['on-node', 'lab-node-2', 'nft', 'list', 'tables'])).not.toContain('neardns');
  expect(await workstation.run(['on-node', 'lab-node-2', 'ip', 'address'])).not.toContain('169.254');
});
