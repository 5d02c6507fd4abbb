import { chmodSync, existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { labScript } from '../../scripts/lab/isolation.js';
import { Namespace } from '../../scripts/lab/netns.js';
import { locate } from '../../scripts/tools.js';
import { testLab } from '../support/servers.js';

/** Adds a package to a repository. Its script would leave the file `ran`. Returns its entry for the index. */
async function addPackage(lab, repository, name, file, fields = '') {
  const tree = lab.directory();
  const control = `Package: ${name}\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: lab\n${fields}`;
  lab.file(join(tree, 'DEBIAN/control'), control);
  chmodSync(lab.file(join(tree, 'DEBIAN/postinst'), `#!/bin/sh\ntouch ${lab.root}/ran\n`), 0o755);
  lab.file(join(tree, file), name);
  const archive = join(repository, `${name}.deb`);
  await lab.run(['dpkg-deb', '--build', tree, archive]);
  const [hash] = (await lab.run(['sha256sum', archive])).split(' ');
  return `${control}Filename: ${name}.deb\nSize: ${statSync(archive).size}\nSHA256: ${hash}\n`;
}

test.runIf(locate('apt-get'))('a tool and its dependency are unpacked, and neither is installed', async () => {
  const lab = testLab();
  const [repository, apt, layer] = [lab.directory(), lab.directory(), join(lab.directory(), 'layer')];
  const entries = [
    await addPackage(lab, repository, 'lab-daemon', 'sbin/lab-daemon', 'Depends: lab-timer\n'),
    await addPackage(lab, repository, 'lab-timer', 'etc/cron.d/lab-timer'),
  ];
  lab.file(join(repository, 'Packages'), entries.join('\n'));
  lab.file(join(apt, 'sources.list'), `deb [trusted=yes] copy:${repository} ./\n`);
  const status = lab.file(join(apt, 'status'), '');
  const settings = { Etc: apt, State: apt, Cache: apt, 'State::status': status };
  const lines = Object.entries(settings).map(([name, path]) => `Dir::${name} "${path}";\n`);
  const env = { APT_CONFIG: lab.file('apt.conf', lines.join('')) };

  await new Namespace(lab, 'apt').run(['bash', labScript('unpack-tools.sh'), layer, 'lab-daemon'], { env });
  const files = ['/usr/sbin/lab-daemon', '/etc/cron.d/lab-timer'];
  expect(files.map((file) => readFileSync(join(layer, file), 'utf8'))).toEqual(['lab-daemon', 'lab-timer']);
  expect([...files, join(lab.root, 'ran')].filter(existsSync)).toEqual([]);
  expect(readFileSync(status, 'utf8')).toBe('');
});
