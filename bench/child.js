// Work whose whole process is measured. It prints its answer, and its peak memory in MB.
import { MongoClient } from 'mongodb';

const [task, uri, argument] = process.argv.slice(2);
const client = new MongoClient(uri);
const db = client.db();
let answer = 0;
if (task === 'count') answer = await db.collection('one').countDocuments({ host: argument });
else {
  const { createRotator, rotatingCollection } = await import('mongo-rotate');
  if (task === 'export')
    await createRotator(db, {
      collections: { events: { exportTo: { directory: argument } } },
    }).export('202001');
  else
    for await (const { time } of rotatingCollection(db, 'events')
      .find()
      .sort({ time: 1 })
      .limit(Number(argument)))
      if (time) answer++;
}
console.log(answer, process.resourceUsage().maxRSS / 1024);
await client.close();
