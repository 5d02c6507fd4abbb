import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { MISSING_FILE, readText, reasonOf } from '../base/files.js';
import { serial } from '../base/serial.js';
import { pauseIfDue } from '../base/slices.js';
import { MIB } from '../base/units.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Pod } from '../wire/query.js';
import { type CniResult, parseCniResult } from './cni-result.js';

interface CacheFile {
  readonly name: string;
  modifiedAt: number;
  /** A file that could not be used is read again from this time on. */
  retryAt: number;
  result?: CniResult | undefined;
  fault?: string | undefined;
}

export interface PodAddress {
  readonly address: string;
  readonly mac: string | undefined;
  readonly namespace: string;
}

/**
 * A query has the directory looked at if the last look is this old. A runtime takes longer than that from writing a
 * pod's file to starting its container. Unlike inotify, this cannot fall behind the queries or run out of watches.
 */
const MAX_AGE_MS = { known: 20, unknown: 1, afterFault: 1000 };
/** Every file's own time is looked at this often, because one that is written again leaves the directory's as it was. */
const SWEEP_MS = 60_000;
/** A directory can change twice within one tick of the file system's clock, so it is listed again after this long. */
const CLOCK_TICK_MS = 20;
/** Listing this many files holds up queries for about 40 ms. */
const MAX_FILES = 20_000;
/** A pod's annotations have at most 256 KiB, which JSON can make six times as long. */
const MAX_FILE_BYTES = 2 * MIB;
/** A query waits for no more files than this. The others are read between queries. */
const FILES_AT_ONCE = 32;

/** Tells which pod has an address, from the files in which the container runtime keeps the results of CNI. */
export class PodNames {
  /** This number grows whenever an address changes hands. */
  changes = 0;
  /** Why no pod has a name. */
  directoryFault: string | undefined;
  private readonly files = new Map<string, CacheFile>();
  private readonly holders = new Map<string, CacheFile>();
  private readonly unusable = new Set<CacheFile>();
  private readonly unread: CacheFile[] = [];
  private checkedAt = Number.NEGATIVE_INFINITY;
  private sweptAt = Number.NEGATIVE_INFINITY;
  /** The directory had this time of change when it was listed. */
  private listedAsOf: number | undefined;
  private wasSettled = false;
  /** Queries come in runs from one pod, as a pair or as a flood, and the last answer spares them the map. */
  private readonly last: { address: string; until: number; pod: Pod | undefined } = {
    address: '',
    until: 0,
    pod: undefined,
  };

  constructor(
    readonly directory: string,
    private readonly runtime: Runtime,
  ) {}

  /** Call this when a query arrives, because its address may be another pod's by the time of the reply. */
  at(address: string, now: number): Pod | undefined {
    const { last } = this;
    if (address === last.address && now < last.until) return last.pod;
    let holder = this.holders.get(address);
    if (now >= this.trustedUntil(holder)) {
      this.check(now);
      holder = this.holders.get(address);
    }
    last.address = address;
    last.until = this.trustedUntil(holder);
    last.pod = holder?.result?.pod;
    return last.pod;
  }

  /** Resolves once every file that is there now has been read. */
  refresh(): Promise<void> {
    this.check(this.runtime.clock.now());
    return this.readRest();
  }

  /** Returns undefined while the list would not be whole. */
  get addresses(): PodAddress[] | undefined {
    if (this.listedAsOf === undefined || this.unread.some(({ modifiedAt }) => modifiedAt === 0)) return undefined;
    return [...this.holders].flatMap(([address, { result }]) =>
      result?.pod ? { address, mac: result.mac, namespace: result.pod.namespace } : [],
    );
  }

  get count(): number {
    const pods = [...this.holders.values()].flatMap(({ result }) => result?.pod ?? []);
    return new Set(pods.map(({ namespace, name }) => `${namespace}/${name}`)).size;
  }

  /** Says why some pods or all have no names. */
  get fault(): string | undefined {
    const reason = this.directoryFault ?? [...this.unusable].find(({ fault }) => fault)?.fault;
    return reason && `cannot read ${this.directoryFault ? '' : 'a file in '}${this.directory}: ${reason}`;
  }

  private trustedUntil(holder: CacheFile | undefined): number {
    return this.checkedAt + (holder ? MAX_AGE_MS.known : MAX_AGE_MS.unknown);
  }

  private check(now: number): void {
    if (this.directoryFault && now - this.checkedAt < MAX_AGE_MS.afterFault) return;
    this.checkedAt = now;
    if (now - this.sweptAt >= SWEEP_MS) {
      this.sweptAt = now;
      this.unread.push(...this.files.values());
    }
    for (const file of this.unusable) if (now >= file.retryAt && this.unusable.delete(file)) this.unread.push(file);
    try {
      const { ctimeMs } = statSync(this.directory);
      const isSettled = Math.abs(this.runtime.clock.wallNow() - ctimeMs) > CLOCK_TICK_MS;
      if (ctimeMs !== this.listedAsOf || isSettled !== this.wasSettled) this.list();
      this.listedAsOf = ctimeMs;
      this.wasSettled = isSettled;
      this.directoryFault = undefined;
    } catch (error) {
      this.fail(reasonOf(error));
    }
    for (const file of this.unread.splice(-FILES_AT_ONCE)) this.read(file);
    if (this.unread.length > 0) void this.readRest();
  }

  private list(): void {
    const names = readdirSync(this.directory);
    if (names.length > MAX_FILES)
      throw new Error(`it holds over ${MAX_FILES} files. Delete those of pods that are gone`);
    for (const name of names) {
      if (this.files.has(name)) continue;
      const file = { name, modifiedAt: 0, retryAt: 0 };
      this.files.set(name, file);
      this.unread.push(file);
    }
    if (this.files.size === names.length) return;
    const present = new Set(names);
    for (const file of this.files.values()) if (!present.has(file.name)) this.forget(file);
  }

  /** What was known may be out of date from now on, and no name is better than a wrong one. */
  private fail(reason: string): void {
    for (const file of this.files.values()) this.forget(file);
    this.listedAsOf = undefined;
    const isNews = reason !== this.directoryFault;
    this.directoryFault = reason;
    if (isNews) this.runtime.log.limited('WARNING', 'pod names', () => `pods are not named: ${this.fault}`);
  }

  private forget(file: CacheFile): void {
    this.files.delete(file.name);
    this.release(file);
  }

  /** An older file for the same address was left behind, so the address does not go back to it. */
  private release(file: CacheFile): void {
    for (const address of file.result?.addresses ?? [])
      if (this.holders.get(address) === file) this.holders.delete(address);
    if (file.result) this.changes++;
    this.unusable.delete(file);
    file.result = undefined;
    file.fault = undefined;
  }

  private readonly readRest = serial(async () => {
    while (this.unread.length > 0) {
      await pauseIfDue();
      for (const file of this.unread.splice(-1)) this.read(file);
    }
  });

  private read(file: CacheFile): void {
    if (this.files.get(file.name) !== file) return;
    const path = join(this.directory, file.name);
    try {
      const info = statSync(path);
      if (file.result && info.mtimeMs === file.modifiedAt) return;
      this.release(file);
      file.modifiedAt = info.mtimeMs;
      // A pipe would never open.
      if (info.isFile()) file.result = parseCniResult(readText(path, MAX_FILE_BYTES));
    } catch (error) {
      this.release(file);
      const reason = reasonOf(error);
      if (reason !== MISSING_FILE) file.fault = reason;
    }
    for (const address of file.result?.addresses ?? [])
      if (file.modifiedAt >= (this.holders.get(address)?.modifiedAt ?? 0)) this.holders.set(address, file);
    if (file.result) {
      this.changes++;
      return;
    }
    // libcni writes in place, so a new file may soon be whole. One that a crash has left empty is seldom tried.
    const { clock } = this.runtime;
    file.retryAt = clock.now() + Math.abs(clock.wallNow() - file.modifiedAt) / 10;
    this.unusable.add(file);
  }
}
