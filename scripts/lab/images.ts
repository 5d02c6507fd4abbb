// Builds the real Dockerfile with buildah, on a base made with mmdebstrap, and the few images that a cluster needs.
import { copyFileSync, mkdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { VERSION } from '../../src/base/package.js';
import { ROOT } from '../setup.mjs';
import { CACHE, isCi, NODE_24, pathOfTool } from '../tools.js';
import { debianRoot } from './debian.js';
import type { Lab } from './lab.js';

export const IMAGES = {
  neardns: `localhost/neardns:${VERSION}`,
  pause: 'localhost/pause:lab',
  client: 'localhost/client:lab',
  coredns: 'localhost/coredns:lab',
};

/** This image stands in for node:24-trixie-slim. */
const BASE = 'localhost/base:lab';
const CA_BUNDLE = '/etc/ssl/certs/ca-certificates.crt';

/** Builds images in one store. */
class Builder {
  constructor(
    private readonly lab: Lab,
    private readonly store: string,
  ) {
    mkdirSync(store, { recursive: true });
  }

  /** Each command has mounts of its own, so two must not use the store at once. */
  buildah(...args: string[]): Promise<string> {
    const { lab, store } = this;
    const storage = ['--root', join(store, 'storage'), '--runroot', join(store, 'run')];
    const env = { BUILDAH_ISOLATION: 'chroot', TMPDIR: lab.root };
    return lab.run(['flock', store, 'unshare', '--mount', 'buildah', ...storage, ...args], { env });
  }

  async fromFiles(name: string, files: [source: string, target: string][], ...settings: string[]): Promise<void> {
    const container = await this.buildah('from', 'scratch');
    for (const [source, target] of files) await this.buildah('copy', '--quiet', container, source, target);
    await this.buildah('config', ...settings, container);
    await this.buildah('commit', '--quiet', '--rm', container, name);
  }

  /** Returns the path of the archive. */
  async export(name: string, source = name): Promise<string> {
    const archive = join(this.lab.directory(), 'image.tar');
    await this.buildah('push', '--quiet', source, `docker-archive:${archive}:${name}`);
    return archive;
  }
}

/** Outside CI the steps are kept between runs, so that a change to the source repeats only the last of them. */
async function buildOurImage(lab: Lab): Promise<string> {
  const builder = new Builder(lab, isCi ? lab.directory() : join(CACHE, 'images'));
  const root = await debianRoot(lab);
  const path = 'PATH=/opt/node/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';
  await builder
    .buildah('inspect', '--type', 'image', BASE)
    .catch(() => builder.fromFiles(BASE, [[root, '/']], '--env', path, '--env', `NODE_EXTRA_CA_CERTS=${CA_BUNDLE}`));
  // Packages are fetched as this machine fetches them, with its certificates and its npm cache.
  const volumes = [`${NODE_24}:/opt/node:ro`, `${CA_BUNDLE}:${CA_BUNDLE}:ro`, `${join(homedir(), '.npm')}:/root/.npm`];
  const idFile = join(lab.directory(), 'id');
  await builder.buildah(
    ...['build', '--pull-never', '--network=host', `--layers=${!isCi}`, `--build-arg=BASE=${BASE}`],
    ...volumes.map((volume) => `--volume=${volume}`),
    ...['--iidfile', idFile, ROOT],
  );
  return builder.export(IMAGES.neardns, readFileSync(idFile, 'utf8').replace('sha256:', ''));
}

async function buildPeerImages(lab: Lab): Promise<string[]> {
  const builder = new Builder(lab, lab.directory());
  const client = lab.directory();
  const programs = {
    'bin/busybox': pathOfTool('busybox'),
    'bin/lookup-glibc': lab.compile('lookup.c', 'cc', ['-static']),
    'bin/lookup-musl': lab.compile('lookup.c', 'musl-gcc', ['-static']),
    'bin/load': lab.compile('load.c', 'cc', ['-static']),
  };
  for (const [target, source] of Object.entries(programs)) {
    mkdirSync(dirname(join(client, target)), { recursive: true });
    copyFileSync(source, join(client, target));
  }
  const idle = ['--env', 'PATH=/bin', '--cmd', '/bin/busybox sleep 86400'];
  await builder.fromFiles(IMAGES.client, [[client, '/']], ...idle);
  await builder.fromFiles(IMAGES.pause, [[pathOfTool('busybox'), '/bin/busybox']], ...idle);
  await builder.fromFiles(IMAGES.coredns, [[pathOfTool('coredns'), '/coredns']], '--entrypoint', '["/coredns"]');
  return Promise.all([IMAGES.pause, IMAGES.client, IMAGES.coredns].map((name) => builder.export(name)));
}

/** Returns the paths of the image archives, with ours first. */
export async function buildImages(lab: Lab): Promise<string[]> {
  return (await Promise.all([buildOurImage(lab), buildPeerImages(lab)])).flat();
}
