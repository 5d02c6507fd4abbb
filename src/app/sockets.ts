import { formatEndpoint } from '../base/address.js';
import { HttpEndpoint } from '../server/http.js';
import { Listener, type ListenerOptions } from '../server/listener.js';
import type { Generation } from './assembly.js';

/** The DNS and HTTP sockets. A reload opens and closes only those that differ. */
export class Sockets {
  private readonly dns = new Map<string, Listener>();
  private readonly http = new Map<string, HttpEndpoint>();

  constructor(
    private readonly options: ListenerOptions,
    private readonly whyNotReady: () => readonly string[],
  ) {}

  get listeners(): Listener[] {
    return [...this.dns.values()];
  }

  /** Opens what is missing. If one fails, those that this call opened are closed again. */
  async openFor({ layout, services }: Generation): Promise<void> {
    const undo: (() => void)[] = [];
    const keep = <Socket extends { close(): void }>(open: Map<string, Socket>, key: string, socket: Socket): void => {
      open.set(key, socket);
      undo.push(() => {
        open.delete(key);
        socket.close();
      });
    };
    try {
      for (const { endpoint, routes } of layout.http) {
        if (this.http.has(formatEndpoint(endpoint))) continue;
        const server = new HttpEndpoint(this.whyNotReady, this.options.runtime);
        server.routes = routes;
        await server.listen(endpoint, this.options);
        keep(this.http, formatEndpoint(endpoint), server);
      }
      for (const { endpoint } of layout.listeners) {
        const key = formatEndpoint(endpoint);
        const service = services.get(key);
        if (service && !this.dns.has(key)) keep(this.dns, key, await Listener.open(endpoint, service, this.options));
      }
    } catch (error) {
      for (const step of undo) step();
      throw error;
    }
  }

  /** Serves the new configuration from the next query on. Returns the listeners that it has no use for, still open. */
  switchTo({ layout, services }: Generation): Listener[] {
    for (const [key, server] of this.http) {
      const wanted = layout.http.find(({ endpoint }) => formatEndpoint(endpoint) === key);
      if (wanted) server.routes = wanted.routes;
      else if (this.http.delete(key)) server.close();
    }
    const leaving: Listener[] = [];
    for (const [key, listener] of this.dns) {
      const service = services.get(key);
      if (service) listener.serve(service);
      else if (this.dns.delete(key)) leaving.push(listener);
    }
    return leaving;
  }

  closeHttp(): void {
    for (const server of this.http.values()) server.close();
    this.http.clear();
  }
}
