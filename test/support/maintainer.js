// Calls one rotator method again and again, until told to stop. It can die with the gate held.
import { createRotator } from 'mongo-rotate';
import { MongoClient } from 'mongodb';

const { uri, now, series = {}, method, options, dieAtSecondRename } = JSON.parse(process.argv[2]);
const client = await new MongoClient(uri, { monitorCommands: true }).connect();
const rotator = createRotator(
  client.db(),
  { collections: { events: series } },
  now && { clock: () => new Date(now) },
);
let isStopping = false;
let hasSentBoth = false;
const steps = [];

client.on('commandStarted', ({ commandName, command }) => {
  if (hasSentBoth && dieAtSecondRename) process.kill(process.pid, 'SIGKILL');
  hasSentBoth = commandName === 'renameCollection' && command.to.endsWith('.events');
});
process.once('message', () => (isStopping = true));
process.send('ready');

while (!isStopping) {
  const {
    series: [report],
  } = await rotator[method](options);
  steps.push(...report.steps.map(({ action }) => action));
}
process.send(steps, () => process.exit());
