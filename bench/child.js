// Work whose whole process is measured. It prints its answer, and its peak memory in MB.
import { MongoClient } from 'mongodb';
import { readFileSync } from 'node:fs';

const [task, uri, argument] = process.argv.slice(2);
const client = new MongoClient(uri);
const db = client.db();
let answer = 0;
if (task === 'count') answer = await db.collection('one').countDocuments({ host: argument });
else if (task === 'ping') await db.command({ ping: 1 });
else if (task === 'drop') await db.dropCollection(argument);
else if (task === 'idle') await new Promise(() => void client.connect());
else {
  const { createRotator, rotatingCollection } = await import('mongo-rotate');
  const rotator = () =>
    createRotator(db, { collections: { events: { exportTo: JSON.parse(argument) } } });
  if (task === 'export') await rotator().export('202001');
  else if (task === 'erase') {
    const { series } = await rotator().erase(JSON.parse(process.argv[5]), { yes: true });
    answer = series[0].erased.exports[0].documents;
  } else if (task === 'query') {
    const { query, s3 } = JSON.parse(argument);
    const events = rotatingCollection(db, 'events', { includeExports: true, exportTo: { s3 } });
    const report = [{ $group: { _id: '$path', n: { $sum: 1 } } }];
    const cursor = query === 'report' ? events.aggregate(report) : events.find().sort({ time: -1 });
    for await (const { n = 1 } of cursor) answer += n;
  } else
    for await (const { time } of rotatingCollection(db, 'events')
      .find()
      .sort({ time: 1 })
      .limit(Number(argument)))
      if (time) answer++;
}
// On Linux, maxRSS starts at the parent's.
const peak =
  process.platform === 'linux'
    ? /VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1]
    : process.resourceUsage().maxRSS;
console.log(answer, peak / 1024);
await client.close();
