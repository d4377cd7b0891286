import { describe, expect, test } from '@jest/globals';
import { createRequire } from 'node:module';
import { rotatingPlugin } from '../../src/mongoose.js';
import {
  afterTest,
  counts,
  freshDatabase,
  names,
  rotatorAt,
  until,
  utc,
} from '../support/database.js';

const require = createRequire(import.meta.url);
const ARCHIVES = ['events-202601', 'events-202602'];
const DAYS = ['2026-01-10', '2026-01-20', '2026-02-10', '2026-02-20', '2026-03-05', '2026-03-10'];
const NOW = '2026-03-15';
const id = (n) => n.toString(16).padStart(24, '0');
const plain = (value) => JSON.parse(JSON.stringify(value ?? null));
const failure = (promise) =>
  promise.then(
    () => Promise.reject(new Error('It succeeded')),
    (error) => error,
  );
const refused = (name) => ({ code: 'UNSUPPORTED', message: expect.stringContaining(name) });

const rotate = (db, now = NOW, series = {}) =>
  rotatorAt(db, now, { timeField: 'createdAt', ...series }).rotate({ yes: true });

describe.each([8, 9])('Mongoose %i', (major) => {
  const { Mongoose } = require(`mongoose${major}`);

  async function open(mongoose, db, options = {}) {
    const connection = await mongoose.createConnection(db.uri, options).asPromise();
    afterTest(() => connection.close());
    return connection;
  }

  function eventSchema({ Schema }, options = {}) {
    return new Schema(
      {
        key: { type: String, unique: true },
        n: Number,
        secret: { type: String, select: false },
        user: { type: Schema.Types.ObjectId, ref: 'User' },
        tries: [new Schema({ code: Number }, { _id: false })],
      },
      { timestamps: { currentTime: () => utc(NOW) }, ...options },
    );
  }

  const seed = () =>
    DAYS.map((day, n) => ({
      _id: id(n + 1),
      key: `k${n}`,
      n,
      secret: 's',
      user: id(100 + (n % 2)),
      tries: [{ code: 500 }],
      createdAt: utc(day),
    }));

  /** An application with two events in each of January, February and March. */
  async function application({
    isRotating = true,
    schemaOptions = {},
    settings = {},
    connectOptions = {},
  } = {}) {
    const db = freshDatabase();
    const mongoose = new Mongoose();
    for (const [name, value] of Object.entries(settings)) mongoose.set(name, value);
    const connection = await open(mongoose, db, connectOptions);
    const schema = eventSchema(mongoose, schemaOptions);
    if (isRotating) schema.plugin(rotatingPlugin);
    const users = new mongoose.Schema({ name: String, last: { type: 'ObjectId', ref: 'Event' } });
    users.virtual('events', { ref: 'Event', localField: '_id', foreignField: 'user' });
    users.virtual('total', { ref: 'Event', localField: '_id', foreignField: 'user', count: true });
    const [Event, User] = [connection.model('Event', schema), connection.model('User', users)];
    await Promise.all([Event.init(), User.init()]);
    await Event.insertMany(seed().slice(0, 4));
    if (isRotating) await rotate(db);
    await Event.insertMany(seed().slice(4));
    await User.insertMany(
      [0, 1].map((n) => ({ _id: id(100 + n), name: `u${n}`, last: id(n + 1) })),
    );
    if (isRotating) {
      expect(await counts(db)).toMatchObject({ events: 2, [ARCHIVES[0]]: 2, [ARCHIVES[1]]: 2 });
    }
    const nextMonth = async () => {
      if (!isRotating) return;
      await rotate(db, '2026-04-02');
      expect(await names(db)).toContain('events-202603');
    };
    return { db, mongoose, connection, Event, User, nextMonth };
  }

  /** Runs `work` on a plain collection and on a series. What it notes, and what it leaves, must agree. */
  async function compare(work, options = {}) {
    const [expected, actual] = await Promise.all(
      [false, true].map(async (isRotating) => {
        const app = await application({ ...options, isRotating });
        const noted = [];
        await work(app, async (value) => void noted.push(plain(await value)));
        return { noted, left: plain(await app.Event.find().select('+secret').sort('_id').lean()) };
      }),
    );
    expect(actual).toEqual(expected);
    return actual.noted;
  }

  test('queries answer as on one collection, before and after a rotation', async () => {
    const [all] = await compare(async ({ Event, mongoose, nextMonth }, note) => {
      for (const step of [nextMonth, () => {}]) {
        await note(Event.find().sort('-createdAt'));
        await note(
          Event.find({ n: { $gte: '1' } })
            .sort({ n: 'desc' })
            .skip(1)
            .limit(3)
            .select('key -_id')
            .lean(),
        );
        await note(
          Event.find()
            .where('createdAt')
            .lt(utc('2026-02-15'))
            .sort('key')
            .comment('why')
            .maxTimeMS(9000),
        );
        await note(Event.findById(id(1)).select('+secret'));
        await note(Event.findOne({ key: 'none' }));
        await note(Event.findOne().sort('-n').skip(4).session(null));
        await note(Event.exists({ key: 'k2' }));
        await note(
          Event.find({ n: { $lt: 5 } })
            .sort('n')
            .select('n')
            .countDocuments(),
        );
        await note(Event.estimatedDocumentCount());
        await note(Event.distinct('user').then((ids) => ids.map(String).sort()));
        await note(Event.find({ n: 0 }).setOptions({ forMiddleware: true, strictQuery: true }));
        await note(failure(Event.findOne({ n: 9 }).orFail()).then(({ name }) => name));
        await note(Event.collection.countDocuments({}));
        expect((await Event.findOne({ n: 0 }).lean())._id).toBeInstanceOf(mongoose.Types.ObjectId);
        await step();
      }
    });
    expect(all).toHaveLength(6);
  });

  test('save keeps versions, timestamps and subdocuments, in whichever period the document is', () =>
    compare(async ({ Event, nextMonth }, note) => {
      const created = await Event.create({ _id: id(7), key: 'new', tries: [{ code: 1 }] });
      const [old, stale] = await Promise.all([Event.findById(id(1)), Event.findById(id(1))]);
      await nextMonth();
      await note(created.set({ n: 70 }).save());
      old.tries.push({ code: 200 });
      await note(old.save());
      old.tries.splice(0, 1);
      await note(old.save());
      await note(old.save());
      stale.tries[0].code = 404;
      await note(failure(stale.save()).then(({ name }) => name));
      await note(old.updateOne({ $inc: { n: 5 } }));
      await note(old.deleteOne());
      await note(failure(old.set({ n: 1 }).save()).then(({ name }) => name));
    }));

  test('updates, replacements, upserts and deletes reach every period', () =>
    compare(async ({ Event, nextMonth }, note) => {
      const after = { returnDocument: 'after' };
      await note(Event.updateOne({ key: 'k0' }, { n: 10 }, { runValidators: true }));
      await note(Event.updateMany({ n: { $gt: 2 } }, { $inc: { n: 1 } }));
      await note(
        Event.updateOne(
          { key: 'k1' },
          { 'tries.$[t].code': 201 },
          { arrayFilters: [{ 't.code': 500 }] },
        ),
      );
      await note(Event.findOneAndUpdate({}, { $inc: { n: 1 } }, { sort: 'createdAt', ...after }));
      await note(
        Event.findOneAndUpdate(
          { key: 'k2' },
          { n: 20 },
          { upsert: true, includeResultMetadata: true },
        ).then(({ value, lastErrorObject }) => [value, lastErrorObject]),
      );
      await note(Event.findByIdAndUpdate(id(8), { key: 'upserted' }, { upsert: true, ...after }));
      await note(Event.updateMany({ _id: id(9) }, { key: 'too' }, { upsert: true }));
      await nextMonth();
      await note(Event.findByIdAndUpdate(id(8), { n: 8 }, { upsert: true, ...after }).lean());
      await note(
        Event.replaceOne(
          { key: 'k3' },
          { key: 'k3', n: 30, createdAt: utc(DAYS[3]) },
          { timestamps: false },
        ),
      );
      await note(Event.findOneAndReplace({ key: 'k4' }, { key: 'k4', n: 40 }, after));
      await note(
        Event.findOneAndDelete({ n: { $gt: 0 } })
          .sort('n')
          .select('key'),
      );
      await note(Event.deleteOne({ key: 'k2' }));
      await note(Event.deleteMany({ key: { $in: ['k0', 'k5'] } }));
    }));

  test('a unique key holds across periods, with the error that Mongoose knows', () =>
    compare(async ({ Event, mongoose }, note) => {
      const error = await failure(Event.create({ key: 'k0' }));
      expect(error).toBeInstanceOf(mongoose.mongo.MongoServerError);
      await note([error.code, error.keyPattern, error.keyValue]);
      await note(failure(Event.create({ _id: id(1), key: 'other' })).then(({ code }) => code));
      await note(failure(Event.updateOne({ key: 'k5' }, { key: 'k2' })).then(({ code }) => code));
      for (const [n, ordered] of [
        [10, true],
        [20, false],
      ]) {
        const keys = [`a${n}`, 'k1', `b${n}`].map((key, offset) => ({ _id: id(n + offset), key }));
        const many = await failure(Event.insertMany(keys, { ordered }));
        expect(many).toBeInstanceOf(mongoose.mongo.MongoBulkWriteError);
        await note([many.code, many.insertedDocs, many.writeErrors.map(({ err }) => err.index)]);
      }
    }));

  test('bulkWrite and bulkSave', () =>
    compare(async ({ Event, nextMonth }, note) => {
      await note(
        Event.bulkWrite([
          { insertOne: { document: { _id: id(7), key: 'new' } } },
          { updateOne: { filter: { key: 'k0' }, update: { n: '10' }, timestamps: false } },
          { updateOne: { filter: { _id: id(8) }, update: { key: 'upserted' }, upsert: true } },
          { updateMany: { filter: { n: { $lt: 4 } }, update: { $inc: { n: 100 } } } },
          { replaceOne: { filter: { key: 'k5' }, replacement: { key: 'k5', n: 50 } } },
          { deleteOne: { filter: { key: 'k2' } } },
        ]),
      );
      const documents = await Event.find().sort('_id');
      await nextMonth();
      for (const document of documents) document.tries.push({ code: 200 });
      await note(Event.bulkSave([...documents, new Event({ _id: id(9), key: 'saved' })]));
      const operations = ['k1', 'free'].map((key, n) => ({
        insertOne: { document: { _id: id(20 + n), key } },
      }));
      const { code, result } = await failure(Event.bulkWrite(operations, { ordered: false }));
      await note([code, result.insertedCount]);
    }));

  test('populate works in both directions, and through a virtual', async () => {
    const noted = await compare(async ({ Event, User }, note) => {
      await note(Event.find().sort('n').populate('user', 'name'));
      await note(User.find().sort('name').populate('last').lean());
      await note(
        User.find()
          .sort('name')
          .populate({ path: 'events', options: { sort: '-n' }, perDocumentLimit: 2 })
          .lean(),
      );
      await note(
        User.findOne({ name: 'u0' })
          .populate('total')
          .then(({ total }) => total),
      );
    });
    expect(noted[1][0].last.key).toBe('k0');
    expect(noted[3]).toBe(3);
  });

  test('cursors carry on through a rotation', () =>
    compare(async ({ Event, nextMonth }, note) => {
      const cursor = Event.find().sort('createdAt').populate('user').cursor({ batchSize: 2 });
      await note(cursor.next());
      await nextMonth();
      await cursor.eachAsync(note);
      for await (const event of Event.find().sort('-n').lean()) await note(event);
      await Event.find().sort('n').cursor().eachAsync(note, { batchSize: 4 });
      await note(
        Event.find()
          .sort('n')
          .cursor({ transform: ({ key }) => key })
          .toArray(),
      );
      const abandoned = Event.find().sort('n').batchSize(1).cursor();
      await note(abandoned.next());
      await abandoned.close();
    }));

  test('aggregates and their cursors', () =>
    compare(async ({ Event }, note) => {
      const sums = () =>
        Event.aggregate()
          .group({ _id: '$user', n: { $sum: '$n' } })
          .sort('_id');
      await note(sums().allowDiskUse(true).option({ maxTimeMS: 9000, forMiddleware: 1 }));
      await sums().cursor({ batchSize: 1 }).eachAsync(note);
      for await (const row of sums()) await note(row);
      await note(
        Event.aggregate()
          .sort('n')
          .lookup({ from: 'users', localField: 'user', foreignField: '_id', as: 'user' }),
      );
    }));

  test('explain says which collections are read', async () => {
    const { Event } = await application();
    const january = { createdAt: { $lt: utc('2026-02-01') } };
    const explanations = [
      Event.find(january).explain(),
      Event.findOne(january).explain('executionStats'),
      Event.aggregate().match(january).explain('queryPlanner'),
    ];
    for (const { collections } of await Promise.all(explanations)) {
      const read = collections.filter(({ read }) => read);
      expect(read.map(({ name }) => name)).toEqual([ARCHIVES[0], 'events']);
      expect(read[0].plan).toBeDefined();
    }
  });

  test('discriminators share the series', () =>
    compare(async ({ Event, mongoose, nextMonth }, note) => {
      const Click = Event.discriminator(
        'Click',
        new mongoose.Schema({ url: { type: String, index: true } }),
      );
      await Click.init();
      await Click.create({ _id: id(7), key: 'click', url: '/a' });
      await nextMonth();
      await note(Click.find());
      await note(Click.findOneAndUpdate({}, { url: '/b' }));
      await note(Click.aggregate().count('n'));
      expect(await Event.findById(id(7))).toBeInstanceOf(Click);
    }));

  test('transactions commit or abort with the other models', () =>
    compare(
      async ({ Event, User, connection }, note) => {
        const work = async (n, options) => {
          await Event.updateOne({ key: 'k0' }, { $inc: { n: 1 } }, options);
          await Event.create([{ _id: id(n), key: `t${n}` }], options);
          const event = await Event.findOne({ key: 'k2' }, null, options);
          await event.set({ n }).save();
          await User.updateOne({ name: 'u0' }, { last: id(n) }, options);
          await note(Event.find({}, null, options).sort('createdAt'));
          await note(Event.countDocuments({ n }, options));
        };
        const session = await connection.startSession();
        await session.withTransaction(() => work(10, { session }));
        await session.endSession();
        await connection.transaction((session) => work(11, { session }));
        // The session comes from async local storage.
        await connection.transaction(() => work(12, {}));
        const aborted = connection.transaction(async () => {
          await work(13, {});
          throw new Error('abort');
        });
        await expect(aborted).rejects.toThrow('abort');
        await note(User.findOne({ name: 'u0' }));
      },
      { settings: { transactionAsyncLocalStorage: true } },
    ));

  test("the schema's read preference, concerns and collation apply", async () => {
    const schemaOptions = {
      read: 'secondaryPreferred',
      readConcern: { level: 'majority' },
      writeConcern: { w: 'majority', wtimeout: 12_345 },
      collation: { locale: 'en', strength: 2 },
    };
    const noted = await compare(
      async ({ Event, connection }, note) => {
        const sent = [];
        connection.on('commandStarted', ({ command }) => sent.push(command));
        await note(Event.findOne({ key: 'K0' }));
        expect(sent.find(({ find, aggregate }) => /^events/.test(find ?? aggregate))).toMatchObject(
          {
            $readPreference: { mode: 'secondaryPreferred' },
          },
        );
        await note(Event.updateOne({ key: 'K1' }, { n: 11 }));
        expect(
          sent.findLast(({ update, findAndModify }) => /^events/.test(update ?? findAndModify)),
        ).toMatchObject({
          writeConcern: { w: 'majority', wtimeout: 12_345 },
        });
        await note(Event.find().read('nearest', [{}]).sort('key'));
        await note(Event.countDocuments({ key: 'K2' }));
        await note(Event.estimatedDocumentCount());
        await note(Event.distinct('key', { key: 'K3' }));
        await note(Event.aggregate().match({ key: 'K3' }));
        await note(Event.findOneAndDelete({ key: 'K2' }));
        await note(failure(Event.create({ key: 'K0' })).then(({ code }) => code));
      },
      { schemaOptions, connectOptions: { monitorCommands: true } },
    );
    expect(noted[0].key).toBe('k0');
  });

  test('init and syncIndexes work on every period, and keep the time index', async () => {
    const { db, mongoose } = await application();
    const indexNames = () =>
      Promise.all(
        [...ARCHIVES, 'events'].map(async (name) =>
          Object.keys(await db.collection(name).indexInformation()).sort(),
        ),
      );
    const before = await indexNames();
    expect(before[2]).toEqual(['_id_', 'createdAt_1_mongo_rotate_1', 'key_1']);
    const deploy = async (schema) =>
      (await open(mongoose, db)).model('Event', schema.plugin(rotatingPlugin));

    const Indexed = await deploy(eventSchema(mongoose).index({ n: 1 }));
    await Indexed.init();
    await Indexed.createCollection();
    expect(await indexNames()).toEqual(before.map((own) => [...own, 'n_1']));
    expect(await Indexed.diffIndexes()).toEqual({ toDrop: [], toCreate: [] });

    const Changed = await deploy(eventSchema(mongoose, { autoIndex: false }).index({ user: 1 }));
    expect(await Changed.diffIndexes()).toEqual({ toDrop: ['n_1'], toCreate: [{ user: 1 }] });
    await expect(Changed.syncIndexes({ hideIndexes: true })).rejects.toMatchObject(
      refused('hideIndexes'),
    );
    expect(await Changed.syncIndexes()).toEqual(['n_1']);
    expect(await indexNames()).toEqual(before.map((own) => [...own, 'user_1']));
  });

  test('syncIndexes makes a collection that is not there yet', async () => {
    const mongoose = new Mongoose();
    const schema = eventSchema(mongoose, { autoCreate: false, autoIndex: false }).plugin(
      rotatingPlugin,
    );
    const Event = (await open(mongoose, freshDatabase())).model('Event', schema);
    expect(await Event.syncIndexes()).toEqual([]);
    expect((await Event.listIndexes()).map(({ name }) => name)).toEqual(['_id_', 'key_1']);
  });

  test('watch outlives a rotation', async () => {
    const { Event, db, nextMonth } = await application();
    const { operationTime } = await db.command({ ping: 1 });
    const stream = Event.watch([{ $match: { 'fullDocument.key': /^w/ } }], {
      hydrate: true,
      startAtOperationTime: new Event.base.mongo.Timestamp({
        t: operationTime.t,
        i: operationTime.i,
      }),
    });
    afterTest(() => stream.close());
    const seen = [];
    stream.on('change', ({ fullDocument }) => seen.push(fullDocument));
    await Event.create({ key: 'w1' });
    await nextMonth();
    await Event.create({ key: 'w2' });
    await until(() => seen.length === 2);
    expect(seen.map(({ key }) => key)).toEqual(['w1', 'w2']);
    expect(seen[0]).toBeInstanceOf(Event);
  });

  test('a model made before connecting buffers, and survives reconnecting', async () => {
    const { db } = await application();
    const mongoose = new Mongoose();
    afterTest(() => mongoose.disconnect());
    const Event = mongoose.model('Event', eventSchema(mongoose).plugin(rotatingPlugin));
    const early = Promise.all([
      Event.countDocuments().exec(),
      Event.find()
        .cursor()
        .toArray()
        .then(({ length }) => length),
      Event.aggregate()
        .count('n')
        .cursor()
        .next()
        .then(({ n }) => n),
      Event.updateMany({}, { n: 0 }).then(({ matchedCount }) => matchedCount),
    ]);
    await mongoose.connect(db.uri);
    expect(await early).toEqual([6, 6, 6, 6]);
    await Event.init();

    await mongoose.disconnect();
    await mongoose.connect(db.uri);
    expect(await Event.countDocuments()).toBe(6);
    await mongoose.disconnect();
    await mongoose.connect(freshDatabase().uri);
    expect(await Event.countDocuments()).toBe(0);
  });

  test('the plugin follows its schema and its model wherever they go', async () => {
    const { db, mongoose } = await application();
    const schema = () =>
      eventSchema(mongoose, { autoIndex: false, autoCreate: false }).plugin(rotatingPlugin);
    const elsewhere = freshDatabase();
    const ways = {
      useDb: async () =>
        (await open(mongoose, elsewhere)).useDb(db.databaseName).model('Event', schema()),
      useConnection: async () =>
        (await open(mongoose, elsewhere))
          .model('Event', schema())
          .useConnection(await open(mongoose, db)),
      clone: async () => (await open(mongoose, db)).model('Event', schema().clone()),
      add: async () => (await open(mongoose, db)).model('Event', new mongoose.Schema([schema()])),
      'another Mongoose': async () => (await open(new Mongoose(), db)).model('Event', schema()),
      'another collection': async () => {
        const connection = await open(mongoose, db);
        connection.model('Other', schema());
        return connection.model('Other', undefined, 'events');
      },
    };
    for (const [way, model] of Object.entries(ways))
      expect([way, await (await model()).countDocuments()]).toEqual([way, 6]);
  });

  test('as a global plugin, it leaves subdocuments, plain collections and time series working', async () => {
    const { db } = await application();
    const mongoose = new Mongoose();
    mongoose.plugin(rotatingPlugin);
    const connection = await open(mongoose, db);
    const events = eventSchema(mongoose);
    const loaded = [];
    events.post('init', ({ key }) => loaded.push(key));
    const Event = connection.model('Event', events);
    const Box = connection.model('Box', new mongoose.Schema({ event: events, all: [events] }));
    const Reading = connection.model(
      'Reading',
      new mongoose.Schema({ at: Date }, { timeseries: { timeField: 'at' } }),
    );
    await Promise.all([Event.init(), Box.init(), Reading.init()]);

    expect(await Event.countDocuments()).toBe(6);
    const box = await Box.create({ event: { key: 'a' } });
    await box.set('event.n', 1).save();
    expect((await Box.findOne()).event.n).toBe(1);
    expect(loaded).toEqual(['a']);
    await Reading.create({ at: new Date() });
    expect(await Reading.countDocuments()).toBe(1);
  });

  test('a global plugin may be limited by tags', async () => {
    const { db } = await application();
    const mongoose = new Mongoose();
    mongoose.plugin(rotatingPlugin, { tags: ['rotating'], deduplicate: true });
    const count = async (pluginTags) =>
      (await open(mongoose, db))
        .model('Event', eventSchema(mongoose, { pluginTags, autoIndex: false }))
        .countDocuments();
    expect([await count(['rotating']), await count([])]).toEqual([6, 2]);
  });

  test('debug shows the calls that the application made', async () => {
    const { Event, mongoose } = await application();
    const calls = [];
    mongoose.set('debug', (...call) => calls.push(call.slice(0, 3)));
    await Event.findOne({ n: 0 });
    await Event.deleteOne({ n: 0 });
    expect(calls).toEqual([
      ['events', 'findOne', { n: 0 }],
      ['events', 'deleteOne', { n: 0 }],
    ]);
  });

  test('a delete respects a hold, unless it overrides it', async () => {
    const { Event, db } = await application();
    await rotatorAt(db, NOW, { timeField: 'createdAt' }).hold('2026-01');
    await expect(Event.deleteOne({ n: 0 })).rejects.toMatchObject({ code: 'HELD' });
    expect(await Event.deleteOne({ n: 0 }, { overrideHolds: true })).toMatchObject({
      deletedCount: 1,
    });
  });

  test('what cannot work is refused by name, and changes nothing', async () => {
    const { Event, connection } = await application();
    const before = await Event.find().sort('_id').lean();
    const attempts = {
      tailable: () => Event.find().tailable(),
      returnKey: () => Event.find().setOptions({ returnKey: true }).cursor().next(),
      raw: () => Event.aggregate().match({}).option({ raw: true }).cursor().next(),
      'drop()': () => Event.collection.drop(),
      'createSearchIndex()': () => Event.createSearchIndex({ definition: {} }),
      'connection.bulkWrite()': () =>
        connection.bulkWrite([{ model: 'Event', name: 'deleteMany', filter: {} }]),
      // Timestamps give a replacement a new createdAt, which belongs in another period.
      createdAt: () => Event.replaceOne({ key: 'k0' }, { key: 'k0' }),
    };
    for (const [name, attempt] of Object.entries(attempts))
      await expect((async () => attempt())()).rejects.toMatchObject(refused(name));
    expect(await Event.find().sort('_id').lean()).toEqual(before);
  });

  test('bad or contradictory options are refused before any query', () => {
    const mongoose = new Mongoose();
    expect(() => eventSchema(mongoose).plugin(rotatingPlugin, { timefield: 'at' })).toThrow(
      '"timefield" is not an option',
    );
    const model = (name, options) =>
      mongoose.model(name, eventSchema(mongoose).plugin(rotatingPlugin, options), 'events');
    model('A', { timeField: 'createdAt' });
    model('B');
    expect(() => model('C', { timeField: '_id' })).toThrow('two values of timeField for "events"');
  });
});
