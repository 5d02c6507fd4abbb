import { createRequire } from 'node:module';

/**
 * Loads CommonJS packages and the add-on. An `import` of a CommonJS package makes Node 20 start a WebAssembly lexer,
 * which costs megabytes on every node.
 */
export const require = createRequire(import.meta.url);

export const VERSION: string = require('../../package.json').version;
