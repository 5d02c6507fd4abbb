import { OperatorError } from '../base/errors.js';
import { VERSION } from '../base/package.js';

/** The status, reports and errors of these versions have other shapes than ours. */
const OLDER_VERSIONS = /^0\.[01]\./;

export class OlderAgent extends OperatorError {
  constructor(readonly version: string) {
    super(`the agent runs the older version ${version}: upgrade it, or use the neardns that came with it`, 'older');
  }
}

export function refuseOlder(version: string): void {
  if (version !== VERSION && OLDER_VERSIONS.test(version)) throw new OlderAgent(version);
}
