// `node scripts/run.mjs enclose COMMAND...`: runs a command inside the enclosure, where Debian's unpacked tools are.
import { runEnclosed } from '../lab/enclosure.js';

const command = process.argv.slice(2);
if (command.length === 0) console.error('Usage: node scripts/run.mjs enclose COMMAND...');
process.exit(command.length === 0 ? 2 : await runEnclosed(command));
