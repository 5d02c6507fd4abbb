// Installs and builds, then runs the main.ts of the folder that the first argument names, with the remaining arguments.
import { build, install } from './setup.mjs';

install();
build();
const [name] = process.argv.splice(2, 1);
(await import('tsx/esm/api')).register();
await import(`./${name}/main.ts`);
