// A slow link on loopback, for the tests and the benchmark.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

function forward(from, to, relay) {
  let queue = Promise.resolve();
  const later = (work) => {
    const due =
      relay.roundTripMs > 0 && new Promise((resolve) => setTimeout(resolve, relay.roundTripMs / 2));
    queue = Promise.all([queue, due]).then(work);
  };
  from.on('data', (chunk) => later(() => to.write(chunk)));
  from.on('close', () => later(() => to.destroy()));
}

/**
 * A SOCKS proxy that delays what it passes on, so that a client reaches every member of a replica
 * set through it. `roundTripMs` may be changed at any time. It connects only to this machine.
 */
export async function startRelay(roundTripMs = 0) {
  const sockets = new Set();
  const track = (socket) => {
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
    return socket.setNoDelay();
  };
  const server = createServer((client) =>
    track(client).once('data', () => {
      client.write(Buffer.of(5, 0));
      client.once('data', (request) => {
        const target = track(connect(request.readUInt16BE(request.length - 2), '127.0.0.1'));
        client.write(Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
        forward(client, target, relay);
        forward(target, client, relay);
      });
    }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const relay = {
    roundTripMs,
    clientOptions: { proxyHost: '127.0.0.1', proxyPort: server.address().port },
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  return relay;
}
