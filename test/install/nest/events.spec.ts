import { Injectable } from '@nestjs/common';
import { InjectConnection, MongooseModule } from '@nestjs/mongoose';
import { Test, type TestingModule } from '@nestjs/testing';
import { createRotator, RotateError, rotatingCollection } from 'mongo-rotate';
import { rotatingPlugin } from 'mongo-rotate/mongoose';
import { Db } from 'mongodb';
import mongoose, { type Connection, Schema, Types } from 'mongoose';

interface Event {
  time: Date;
  user: Types.ObjectId;
}

@Injectable()
class EventsService {
  constructor(@InjectConnection() readonly connection: Connection) {}

  get events() {
    return rotatingCollection<Event>(this.connection.db!, 'events');
  }

  rotate() {
    return createRotator(this.connection.db!, { collections: { events: {} } }).runOnce();
  }
}

let app: TestingModule;
let service: EventsService;

beforeAll(async () => {
  app = await Test.createTestingModule({
    imports: [MongooseModule.forRoot(process.env.MONGODB_URI!)],
    providers: [EventsService],
  }).compile();
  service = app.get(EventsService);
});
afterAll(() => app.close());

test("rotates and reads through Mongoose's own driver", async () => {
  expect(service.connection.db).not.toBeInstanceOf(Db);
  const { events } = service;
  const user = new Types.ObjectId();
  const times = [new Date('2020-01-15'), new Date('2020-02-15')];
  const { insertedIds } = await events.insertMany(times.map((time) => ({ time, user })));
  await service.rotate();

  expect(await service.connection.collection('events-202001').countDocuments()).toBe(1);
  const found = await events.find({ user }, { maxTimeMS: 30_000 }).sort({ time: 1 }).toArray();
  expect(found.map(({ time }) => time)).toEqual(times);
  expect(found[0].user).toBeInstanceOf(Types.ObjectId);
  expect(await events.countDocuments({ _id: insertedIds[0] })).toBe(1);
});

test('a model with the plugin reads every period', async () => {
  const schema = new Schema({ time: Date }).plugin(rotatingPlugin);
  const model = service.connection.model('Visit', schema, 'visits');
  await service.connection.collection('visits-202001').insertOne({ time: new Date('2020-01-15') });
  await model.create({ time: new Date() });
  expect(await model.find().sort('time')).toHaveLength(2);
});

test('says what to pass in place of what Mongoose gives', () => {
  const { connection } = service;
  const model = connection.model('Event', new Schema({}, { autoCreate: false }));
  const mistakes = [
    [connection, 'a Mongoose connection. Pass connection.db'],
    [model, 'a Mongoose model. Pass Model.db.db'],
    [model.collection, 'a Mongoose collection. Pass collection.conn.db'],
    [mongoose, 'Mongoose itself. Pass mongoose.connection.db'],
  ] as const;
  for (const [mistake, advice] of mistakes) {
    // @ts-expect-error: the types refuse it too.
    const call = () => rotatingCollection(mistake, 'events');
    expect(call).toThrow(advice);
    expect(call).toThrow(RotateError);
  }
});
