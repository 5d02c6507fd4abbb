import fc from 'fast-check';

// Quick and repeatable in CI. `npm run fuzz` sets both variables.
export const factor = Number(process.env.FUZZ_FACTOR ?? 1);
export const seed = Number(process.env.FUZZ_SEED ?? 1);

export const holds = (property, runs = 500) => fc.assert(property, { seed, numRuns: runs * factor });

/** Samples with a few bytes changed, cut out or put in: such input gets deeper into a parser than noise does. */
export function mutationsOf(samples) {
  const edit = fc.tuple(fc.nat(), fc.nat(6), fc.uint8Array({ maxLength: 4 }));
  return fc.tuple(fc.constantFrom(...samples), fc.array(edit, { maxLength: 4 })).map(([sample, edits]) =>
    edits.reduce((bytes, [position, cut, inserted]) => {
      const at = position % (bytes.length + 1);
      return Buffer.concat([bytes.subarray(0, at), inserted, bytes.subarray(at + (cut > 3 ? inserted.length : cut))]);
    }, Buffer.from(sample)),
  );
}
