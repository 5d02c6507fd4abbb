import type { HeaderConfig } from '../config/model.js';
import type { StageDescriptor } from './descriptor.js';
import { passOn } from './stage.js';

/** Sets and clears flags in the queries that later stages see. A reply's flags are edited as it is rendered. */
export const header: StageDescriptor<Pick<HeaderConfig, 'query'>> = {
  name: 'header',
  plan: (zone) => (zone.header ? [{ query: zone.header.query }] : []),
  mayAnswerIn: () => false,
  build({ query: { set, clear } }) {
    if (set === 0 && clear === 0) return passOn;
    return (next) => (query) => {
      const edited = query.copy();
      edited.flags = (query.flags | set) & ~clear;
      return next(edited);
    };
  },
};
