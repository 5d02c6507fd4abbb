import { randomFillSync } from 'node:crypto';

// One call into the generator costs microseconds, so IDs are drawn in bulk.
const pool = new Uint16Array(1024);
let used = pool.length;

/** Returns sixteen bits that an off-path attacker cannot predict (RFC 5452). */
export function unpredictable16(): number {
  if (used === pool.length) {
    randomFillSync(pool);
    used = 0;
  }
  return pool[used++];
}

export function randomToken(): string {
  return randomFillSync(Buffer.alloc(8)).toString('hex');
}
