// vitest runs this before any file of a root tier, so that `npx vitest` cannot start one outside the enclosure.
export { requireEnclosure as setup } from '../lab/enclosure.js';
