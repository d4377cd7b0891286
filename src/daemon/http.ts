import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { Registry } from 'prom-client';
import { messageOf, RotateError } from '../errors.js';

const READY_TIMEOUT_MS = 2000;

/** Succeeds if the database can be read. */
type Read = (signal: AbortSignal) => Promise<unknown>;

async function answer(
  path: string,
  read: Read,
  registry: Registry,
): Promise<[status: number, body: string, type?: string]> {
  switch (path) {
    case '/healthz':
      return [200, 'alive\n'];
    case '/readyz':
      return read(AbortSignal.timeout(READY_TIMEOUT_MS)).then(
        () => [200, 'ready\n'],
        () => [503, 'the database cannot be reached\n'],
      );
    case '/metrics':
      return [200, await registry.metrics(), registry.contentType];
    default:
      return [404, 'try /healthz, /readyz or /metrics\n'];
  }
}

export async function serveHttp(
  { host, port }: { host: string; port: number },
  read: Read,
  registry: Registry,
): Promise<Server> {
  const server = createServer((request, response) => {
    void answer(request.url!.split('?')[0]!, read, registry).then(
      ([status, body, type = 'text/plain']) =>
        response.writeHead(status, { 'content-type': type }).end(body),
    );
  });
  await once(server.listen(port, host), 'listening').catch((cause: unknown) => {
    throw new RotateError(
      'CONFIG',
      `Cannot listen on ${host}:${port} (${messageOf(cause)}). Choose another http.host or http.port.`,
    );
  });
  return server;
}
