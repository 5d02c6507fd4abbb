// Runs one function for `Place.call`, inside whatever namespace this process was started in.
import { text } from 'node:stream/consumers';

const [module, name] = process.argv.slice(2);
const args = JSON.parse(await text(process.stdin));
const result = await (await import(new URL(module, import.meta.url)))[name](...args);
process.stdout.write(JSON.stringify(result ?? null), () => process.exit(0));
