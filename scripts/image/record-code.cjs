// Runs a neardns command, and adds the code that V8 compiled for it to the cache: record-code.cjs CACHED.CJS ARGS...
const { writeFileSync } = require('node:fs');

// A cache holds only for the flags with which it was written, and it is read before the program changes any.
require('node:v8').setFlagsFromString = () => {};
const { script, CACHE } = require(process.argv.splice(2, 1)[0]);
process.on('exit', () => writeFileSync(CACHE, script.createCachedData()));
