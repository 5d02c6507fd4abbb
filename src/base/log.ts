import type { Writable } from 'node:stream';
import type { Clock } from './clock.js';
import { jsonText, printable } from './text.js';
import { MIB } from './units.js';

export type Level = 'DEBUG' | 'INFO' | 'WARNING' | 'ERROR';

export const LOG_FORMATS = ['text', 'json'] as const;
export type LogFormat = (typeof LOG_FORMATS)[number];

/** What a line says, as data. Only the JSON format prints it. */
export type LogFields = Readonly<Record<string, string | number | boolean | undefined>>;

type RecordKind = 'status' | 'history' | 'audit';

/** This much output may queue up for a reader that has stopped reading. Later lines are dropped. */
const MAX_BACKLOG_BYTES = MIB;
const RATE_WINDOW_MS = 5000;
const LINES_PER_WINDOW = 10;

/** Writes CoreDNS-style lines (`[INFO] ...`) or one JSON object to a line, and never waits for the reader. */
export class Log {
  dropped = 0;
  /** About this many bytes have been written. */
  written = 0;
  private readonly windows = new Map<string, { lines: number }>();
  private batch = '';

  constructor(
    private readonly output: Writable,
    private readonly clock: Clock,
    readonly format: LogFormat = 'text',
  ) {
    output.on('error', () => this.dropped++);
  }

  info(message: string): void {
    this.write('INFO', message);
  }

  warn(message: string): void {
    this.write('WARNING', message);
  }

  error(message: string): void {
    this.write('ERROR', message);
  }

  write(level: Level, message: string, fields?: LogFields): void {
    if (!this.admitsLine()) return;
    const text = printable(message);
    this.batch += this.format === 'text' ? `[${level}] ${text}\n` : this.jsonLine(level, text, fields);
  }

  /** Writes a line that programs read. It is JSON in either format, and no line of text can pass for it. */
  record(kind: RecordKind, message: string, data: object): void {
    if (this.admitsLine()) this.batch += this.jsonLine('INFO', printable(message), { log: kind, ...data });
  }

  /**
   * Logs a few lines on each topic and then only a count, so traffic cannot flood the log. Topics must be a fixed
   * set.
   */
  limited(level: Level, topic: string, message: () => string, fields?: () => LogFields): void {
    let window = this.windows.get(topic);
    if (!window) {
      const opened = { lines: 0 };
      this.windows.set(topic, opened);
      this.clock.after(RATE_WINDOW_MS, () => {
        this.windows.delete(topic);
        const hidden = opened.lines - LINES_PER_WINDOW;
        if (hidden > 0) this.write(level, `${topic}: ${hidden} more lines in ${RATE_WINDOW_MS / 1000}s were left out`);
      });
      window = opened;
    }
    if (++window.lines <= LINES_PER_WINDOW) this.write(level, message(), fields?.());
  }

  drained(): Promise<void> {
    this.flush();
    return new Promise((resolve) => this.output.write('', () => resolve()));
  }

  private admitsLine(): boolean {
    const isBlocked = this.output.destroyed || this.output.writableLength + this.batch.length > MAX_BACKLOG_BYTES;
    if (isBlocked) this.dropped++;
    else if (this.batch === '') queueMicrotask(() => this.flush());
    return !isBlocked;
  }

  private jsonLine(level: Level, message: string, fields: object | undefined): string {
    const time = new Date(this.clock.wallNow()).toISOString();
    return `${jsonText({ time, level, log: 'process', message, ...fields })}\n`;
  }

  private flush(): void {
    if (this.batch !== '') this.output.write(Buffer.from(this.batch));
    this.written += this.batch.length;
    this.batch = '';
  }
}
