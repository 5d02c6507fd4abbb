import type { Socket } from 'node:net';
import type { NativeSockets } from './native.js';
import { KIB } from './units.js';

/** The kernel is not asked about less than this, so that small replies cost no further system call. */
const SLACK_BYTES = 2 * KIB;

/** What the kernel holds for one connection, which counts against our memory limit. Without the add-on it reads as 0. */
export class KernelBuffer {
  /** This much has been written since the buffer was last found empty. */
  private unconfirmed = 0;

  constructor(
    private readonly socket: Socket,
    private readonly native: NativeSockets | undefined,
  ) {}

  onWrite(length: number): void {
    this.unconfirmed += length;
  }

  measure(): number {
    if (!this.native || this.unconfirmed < SLACK_BYTES || this.socket.destroyed) return 0;
    // Node gives a socket's descriptor in no other way.
    const held = this.native.heldBytes(Reflect.get(this.socket, '_handle').fd);
    if (held >= SLACK_BYTES) return held;
    if (this.socket.writableLength === 0) this.unconfirmed = 0;
    return 0;
  }

  /** After an orderly close the kernel would go on holding what the peer has not read, so such a connection is reset. */
  destroy(): void {
    if (this.measure() > 0) this.socket.resetAndDestroy();
    else this.socket.destroy();
  }
}
