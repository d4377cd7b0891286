// A slow or breaking link on loopback, for the tests and the benchmark.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

function forward(from, to, relay, cuts) {
  let queue = Promise.resolve();
  const later = (work) => {
    const due =
      relay.roundTripMs > 0 && new Promise((resolve) => setTimeout(resolve, relay.roundTripMs / 2));
    queue = Promise.all([queue, due]).then(work);
  };
  const pass = (chunk) => {
    if (cuts?.(chunk)) for (const socket of [from, to]) socket.destroy();
    else to.write(chunk);
  };
  from.on('data', (chunk) => later(() => pass(chunk)));
  from.on('close', () => later(() => to.destroySoon()));
}

/** `accept` gets each client, and a function that connects to a port of this machine. */
async function listen(accept) {
  const sockets = new Set();
  const track = (socket) => {
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
    return socket.setNoDelay();
  };
  const dial = (port) => track(connect(port, '127.0.0.1'));
  const server = createServer((client) => accept(track(client), dial));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    port: server.address().port,
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

/**
 * A SOCKS proxy that delays what it passes on, so that a client reaches every member of a replica
 * set through it. `roundTripMs` may be changed at any time. It connects only to this machine.
 */
export async function startRelay(roundTripMs = 0) {
  const { port, stop } = await listen((client, dial) =>
    client.once('data', () => {
      client.write(Buffer.of(5, 0));
      client.once('data', (request) => {
        const target = dial(request.readUInt16BE(request.length - 2));
        client.write(Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
        forward(client, target, relay);
        forward(target, client, relay);
      });
    }),
  );
  const relay = { roundTripMs, clientOptions: { proxyHost: '127.0.0.1', proxyPort: port }, stop };
  return relay;
}

/**
 * Stands in for an HTTP endpoint on this machine. `cuts` may be set at any time: it sees each chunk
 * with its request's first line and the bytes so far each way, and cuts the connection by saying true.
 * `sent` and `received` are the bytes of all connections.
 */
export async function startHttpRelay(endpoint, roundTripMs = 0) {
  const { port, stop } = await listen((client, dial) => {
    const target = dial(Number(new URL(endpoint).port));
    let exchange;
    const watch = (way) => (chunk) => {
      const request = /^[A-Z]+ \S+(?= HTTP)/.exec(chunk.toString('latin1', 0, 4096))?.[0];
      if (request) exchange = { request, sent: 0, received: 0 };
      exchange[way] += chunk.length;
      relay[way] += chunk.length;
      return relay.cuts?.(exchange);
    };
    forward(client, target, relay, watch('sent'));
    forward(target, client, relay, watch('received'));
  });
  const relay = { roundTripMs, endpoint: `http://127.0.0.1:${port}`, cuts: undefined, stop };
  return Object.assign(relay, { sent: 0, received: 0 });
}
