import { mkdirSync, rmdirSync, rmSync } from 'node:fs';
import { createServer, type Server, type Socket } from 'node:net';
import { codeOf, errorCodeOf, messageOf } from '../base/errors.js';
import { LineReader } from '../base/text.js';
import { KIB } from '../base/units.js';
import { whenListening } from '../server/bind.js';
import { overflowCounter, type Runtime } from '../telemetry/runtime.js';
import { connectTo, findSockets, isPrivate, newSocketPath, spareDirectory } from './socket.js';

export interface AdminCall {
  /** A call is not writable while its reader is too far behind. */
  readonly writable: boolean;
  send(result: unknown): void;
  onClose(action: () => void): void;
  /** Takes the further lines that the client sends. */
  onLine(action: (line: string) => void): void;
}

/** A handler returns its one result, or undefined if it goes on sending through `call`. */
export type AdminHandler = (request: unknown, call: AdminCall) => Promise<unknown>;

const MAX_CONNECTIONS = 32;
const MAX_REQUEST_LENGTH = 4 * KIB;
const MAX_UNREAD_BYTES = 256 * KIB;
const REQUEST_TIMEOUT_MS = 5000;

async function removeDeadSockets(directory: string): Promise<void> {
  for (const { path } of findSockets(directory)) {
    await connectTo(path).then(
      (socket) => socket.destroy(),
      (error) => codeOf(error) === 'ECONNREFUSED' && rmSync(path, { force: true }),
    );
  }
}

function serve(socket: Socket, handle: AdminHandler): void {
  const fail = (error: unknown) =>
    socket.end(`${JSON.stringify({ error: messageOf(error), code: errorCodeOf(error) })}\n`);
  const call: AdminCall = {
    get writable() {
      return socket.writableLength < MAX_UNREAD_BYTES;
    },
    send(result) {
      socket.write(`${JSON.stringify({ result })}\n`);
      // A client that reads no replies gets no more requests in.
      if (!this.writable && !socket.isPaused()) socket.pause().once('drain', () => socket.resume());
    },
    onClose: (action) => (socket.destroyed ? action() : socket.once('close', action)),
    onLine(action) {
      takeLine = action;
    },
  };
  const answer = async (line: string): Promise<void> => {
    const result = await handle(JSON.parse(line), call);
    if (result === undefined) return;
    call.send(result);
    socket.destroySoon();
  };
  let takeLine = (line: string): void => {
    takeLine = () => undefined;
    socket.setTimeout(0);
    answer(line).catch(fail);
  };
  const reader = new LineReader();
  socket.setTimeout(REQUEST_TIMEOUT_MS, () => socket.destroy());
  socket.on('error', () => socket.destroy());
  socket.setEncoding('utf8').on('data', (chunk: string) => {
    const lines = reader.push(chunk);
    if ([...lines, reader.rest].some(({ length }) => length > MAX_REQUEST_LENGTH)) socket.destroy();
    else for (const line of lines) takeLine(line);
  });
}

function rmdir(directory: string): void {
  try {
    rmdirSync(directory);
  } catch {
    // An overlapping agent still has its socket there.
  }
}

async function listenIn(directory: string, handle: AdminHandler, runtime: Runtime): Promise<Server> {
  await removeDeadSockets(directory);
  const path = newSocketPath(directory, runtime.clock.wallNow());
  const server = createServer((socket) => serve(socket, handle));
  server.maxConnections = MAX_CONNECTIONS;
  server.on('drop', () => overflowCounter(runtime.metrics, 'admin_connections').value++);
  // The socket must never be open to others, not even for a moment.
  const umask = process.umask(0o177);
  try {
    server.listen(path);
  } finally {
    process.umask(umask);
  }
  await whenListening(server);
  return server.on('error', (error) => runtime.log.limited('ERROR', 'accept', () => `admin socket: ${error.message}`));
}

/** Opens the socket for the operator's commands. A connection takes one JSON line, and gives JSON lines back. */
export async function openAdminServer(stateDir: string, handle: AdminHandler, runtime: Runtime): Promise<Server> {
  const options = { recursive: true, mode: 0o700 };
  try {
    mkdirSync(stateDir, options);
    return await listenIn(stateDir, handle, runtime);
  } catch (error) {
    const spare = spareDirectory(stateDir);
    mkdirSync(spare, options);
    if (!isPrivate(spare)) throw error;
    runtime.log.warn(`cannot write to ${stateDir}: ${messageOf(error)}. Nothing will be kept across a restart`);
    process.once('exit', () => rmdir(spare));
    return listenIn(spare, handle, runtime);
  }
}
