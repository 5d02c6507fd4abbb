import { UnreadableFile } from '../../src/base/files.js';
import { decodeText } from '../../src/base/text.js';
import { formatDiagnostic } from '../../src/config/diagnostics.js';
import { loadConfig } from '../../src/config/load.js';

/** Sources that hold only these files and variables. */
export function sourcesOf(files, variables = {}) {
  return {
    read(path) {
      if (!Object.hasOwn(files, path)) throw new UnreadableFile(path, 'no such file');
      return decodeText(Buffer.from(files[path]));
    },
    list: (directory) =>
      Object.keys(files)
        .flatMap((path) => (path.startsWith(directory) ? [path.slice(directory.length)] : []))
        .sort(),
    exists: (path) => Object.hasOwn(files, path),
    variable: (name) => variables[name],
  };
}

/** Reads a configuration as `validate` does. */
export async function validate(content, { files, variables, ...options } = {}) {
  const sources = sourcesOf({ '/c/file': content, ...files }, variables);
  const { config, diagnostics } = await loadConfig('/c/file', {
    clusterDomain: 'cluster.local.',
    sources,
    offline: true,
    ...options,
  });
  const of = (severity) => diagnostics.filter((diagnostic) => diagnostic.severity === severity).map(formatDiagnostic);
  return {
    config,
    errors: of('error'),
    warnings: of('warning'),
    notices: of('notice'),
    zone: (name, listener) =>
      config.zones.find((zone) => zone.name === name && (!listener || zone.listener === listener)),
  };
}
