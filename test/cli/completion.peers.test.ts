import { readFileSync } from 'node:fs';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { until } from '../../scripts/lab/lab.js';
import { namespace, pod } from '../../scripts/lab/objects.js';
import { spawnGroup } from '../../scripts/lab/process-group.js';
import { nodeObject, startSimulatedFleet } from '../../scripts/lab/simulated-fleet.js';
import { sharedLab } from '../support/servers.js';

const lab = sharedLab();
const CONTEXT = 'arn:aws:eks:eu-west-1:1:cluster/prod';
let env = {};
beforeAll(async () => {
  const objects = [namespace('shop'), nodeObject('worker-1'), pod('shop/web-0', '10.244.0.2')];
  const { kubeconfig } = await startSimulatedFleet(lab, objects);
  const config = JSON.parse(readFileSync(kubeconfig, 'utf8'));
  lab.file(kubeconfig, { ...config, contexts: [...config.contexts, { name: CONTEXT, context: {} }] });
  const programs = lab.linkCommands();
  lab.file('settings.json', '');
  env = { PATH: `${programs}:${process.env.PATH}`, HOME: lab.directory(), KUBECONFIG: kubeconfig, TERM: 'dumb' };
});

/** What is typed before a tab, and the words that the command then gets. */
const CASES = [
  ['sta', 'status'],
  ['status --all-n', 'status --all-nodes'],
  ['status -o j', 'status -o json'],
  ['status --output=j', 'status --output=json'],
  ['--context lab hist', '--context lab history'],
  ['status --context arn:aws:e', `status --context ${CONTEXT}`],
  ['tail -n sh', 'tail -n shop'],
  ['top --node w', 'top --node worker-1'],
  ['explain db --pod shop/w', 'explain db --pod shop/web-0'],
  ['completion z', 'completion zsh'],
  ['validate sett', 'validate settings.json'],
  ['doctor --config=sett', 'doctor --config=settings.json'],
  ['flush sett', 'flush sett'],
];

const RECORD = 'neardns() { if [ "$1" = __complete ]; then command neardns "$@"; else echo "$*" >>$LOG; fi; }';
const SHELLS = {
  bash: ['bash --norc', `source <(neardns completion bash); ${RECORD}`],
  zsh: ['zsh -f', `autoload compinit; compinit -u; source <(neardns completion zsh); ${RECORD}`],
  fish: [
    'fish --no-config',
    'neardns completion fish | source; function neardns; if test "$argv[1]" = __complete; command neardns $argv; else; echo "$argv" >>$LOG; end; end',
  ],
};

test.each(Object.entries(SHELLS))('a tab completes in %s', async (name, [shell, setUp]) => {
  const log = lab.file(`${name}.log`, '');
  const { leader, end } = spawnGroup(['script', '-qec', shell, '/dev/null'], 'pipe', {
    cwd: lab.root,
    env: { ...env, LOG: log },
  });
  onTestFinished(end);
  leader.stdout.resume();
  const lines = () => readFileSync(log, 'utf8').split('\n').slice(0, -1);
  async function type(keys) {
    const { length } = lines();
    leader.stdin.write(`${keys}\r`);
    return until(keys, () => lines()[length]);
  }
  await type(`${setUp}; neardns ready`);
  for (const [typed, words] of CASES) {
    // A busy machine may take longer to list names than completion waits.
    await until(`${typed} to become ${words}`, async () => (await type(`neardns ${typed}\t`)) === words);
  }
});

test('kubectl completes the plugin', async () => {
  const offers = async (...words) =>
    (await lab.attempt(['kubectl', '__complete', 'neardns', ...words], { env })).stdout;
  expect(await offers('sta')).toMatch(/^status\tshow the state.*\n:4\n$/);
  expect(await offers('explain', 'db', '--resolver', '')).toBe('glibc\nmusl\ngo\n:4\n');
  expect(await offers('validate', '')).toBe(':0\n');
});

test('a cluster that cannot be reached gives no offer and no error', async () => {
  const result = await lab.neardns(['__complete', 'top', '--kubeconfig', '/nonexistent', '--node', '']);
  expect(result).toMatchObject({ status: 0, output: ':4\n' });
});
