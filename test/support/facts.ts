import { Files } from '../../src/config/files.js';

/** A machine with empty files and no interface, on which each kubeconfig names a cluster of its own. */
export const fakeFacts = () => ({
  addresses: () => [],
  files: Object.assign(new Files({ read: () => '', list: () => [], exists: () => true }), { readAhead() {} }),
  apiServer: ({ kubeconfig }) => kubeconfig ?? 'in cluster',
});
