// Builds the real Dockerfile with buildah, on a base made with debootstrap, and the few images that a cluster needs.
import { copyFileSync, existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT } from '../setup.mjs';
import { CACHE, locate, NODE_24 } from '../tools.mjs';

export const IMAGES = {
  neardns: 'localhost/neardns:0.1.0',
  pause: 'localhost/pause:lab',
  client: 'localhost/client:lab',
  coredns: 'localhost/coredns:lab',
};

const CA_BUNDLE = '/etc/ssl/certs/ca-certificates.crt';

/** Debian 12, kept between runs. */
async function debianRoot(lab) {
  const root = join(CACHE, 'debian-12');
  if (existsSync(root)) return root;
  const partial = `${root}.partial`;
  rmSync(partial, { recursive: true, force: true });
  mkdirSync(CACHE, { recursive: true });
  // In a mount namespace of its own, so that a failure leaves nothing mounted.
  await lab.run(['unshare', '--mount', 'debootstrap', '--variant=minbase', 'bookworm', partial]);
  rmSync(join(partial, 'var/cache/apt/archives'), { recursive: true });
  renameSync(partial, root);
  return root;
}

/** Returns the paths of the image archives. */
export async function buildImages(lab) {
  const work = lab.directory();
  const env = { BUILDAH_ISOLATION: 'chroot', TMPDIR: work };
  const storage = ['--root', join(work, 'storage'), '--runroot', join(work, 'run')];
  const buildah = (...args) => lab.run(['unshare', '--mount', 'buildah', ...storage, ...args], { env });

  async function fromFiles(name, files, ...settings) {
    const container = await buildah('from', 'scratch');
    for (const [source, target] of files) await buildah('copy', '--quiet', container, source, target);
    await buildah('config', ...settings, container);
    await buildah('commit', '--quiet', '--rm', container, name);
  }

  // It stands in for node:24-bookworm-slim. Packages are fetched as this machine fetches them, with its certificates.
  await fromFiles(
    'localhost/base:lab',
    [
      [await debianRoot(lab), '/'],
      [NODE_24, '/opt/node'],
      [CA_BUNDLE, CA_BUNDLE],
    ],
    '--env',
    'PATH=/opt/node/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
    '--env',
    `NODE_EXTRA_CA_CERTS=${CA_BUNDLE}`,
    // This Node would look for them where it was installed, which a user other than root cannot read.
    '--env',
    'OPENSSL_CONF=/dev/null',
    '--env',
    `SSL_CERT_FILE=${CA_BUNDLE}`,
  );
  await buildah(
    'build',
    '--pull-never',
    '--network=host',
    '--build-arg',
    'BASE=localhost/base:lab',
    '--tag',
    IMAGES.neardns,
    ROOT,
  );

  const client = join(work, 'client');
  const programs = {
    'bin/busybox': locate('busybox'),
    'bin/lookup-glibc': lab.compile('lookup.c', 'cc', ['-static']),
    'bin/lookup-musl': lab.compile('lookup.c', 'musl-gcc', ['-static']),
    'bin/load': lab.compile('load.c', 'cc', ['-static']),
  };
  for (const [target, source] of Object.entries(programs)) {
    mkdirSync(dirname(join(client, target)), { recursive: true });
    copyFileSync(source, join(client, target));
  }
  const idle = ['--env', 'PATH=/bin', '--cmd', '/bin/busybox sleep 86400'];
  await fromFiles(IMAGES.client, [[client, '/']], ...idle);
  await fromFiles(IMAGES.pause, [[locate('busybox'), '/bin/busybox']], ...idle);
  await fromFiles(IMAGES.coredns, [[locate('coredns'), '/coredns']], '--entrypoint', '["/coredns"]');

  const archives = [];
  for (const [key, name] of Object.entries(IMAGES)) {
    archives.push(join(work, `${key}.tar`));
    await buildah('push', '--quiet', name, `docker-archive:${archives.at(-1)}:${name}`);
  }
  return archives;
}
