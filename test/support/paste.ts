import { reportLines } from '../../src/cli/report-lines.js';

/** Runs the commands of each finding's fix in a shell, indented just as the report prints them. */
export async function paste(host, findings, env = {}) {
  const commands = findings.map((finding) => {
    const lines = reportLines({ passed: [], unchecked: [], findings: [finding] });
    return lines.flatMap(({ verbatim }) => verbatim ?? []).join('\n');
  });
  return host.run(['sh', '-ec', commands.join('\n')], { env: { HOME: host.lab.root, NO_COLOR: '1', ...env } });
}
