import type { RotateConfig } from '../config/schema.js';
import { isEqual } from '../mongo/bson.js';
import { isSameUuid } from '../mongo/database.js';
import { defaultIndexName, mergeIndexes, namedIndexes, withTimeIndex } from '../mongo/indexes.js';
import { withCompression, withoutCompression } from './compression.js';
import { BARE, readDefinition, type Definition } from './definition.js';
import type { Archive, Members } from './members.js';
import type { AnySeries } from './series.js';
import type { SeriesState } from './state.js';

/** What a fresh collection of the series should be like. */
function desiredDefinition(
  config: Pick<RotateConfig, 'indexes'> & Partial<Pick<RotateConfig, 'options' | 'shardKey'>>,
  timeField: string,
  live: Definition = BARE,
  inherited: Definition = BARE,
): Definition {
  const existing = mergeIndexes(live.indexes, inherited.indexes);
  let indexes = withTimeIndex(mergeIndexes(existing, namedIndexes(config.indexes)), timeField);
  let sharding = live.sharding ?? inherited.sharding;
  const key = config.shardKey;
  if (key && !isEqual(Object.entries(key), Object.entries(sharding?.key ?? {}))) {
    sharding = { key, unique: false, zones: [] };
    const name = defaultIndexName(key);
    // Every collection has the _id index already.
    if (name !== '_id_1')
      indexes = mergeIndexes(indexes, [{ key, name, collation: { locale: 'simple' } }]);
  }
  const options = {
    ...withoutCompression(inherited.options),
    ...withoutCompression(live.options),
    ...config.options,
  };
  return { options, indexes, sharding };
}

/** The recorded live collection, if it has become an archive without the state being told. */
export function formerLive(
  { archives }: Pick<Members, 'archives'>,
  { live }: SeriesState,
): Archive | undefined {
  return live && archives.find(({ uuid }) => isSameUuid(uuid, live.uuid));
}

/** The archive that the live collection must be made to match, if there is one. */
export function ancestorOf(
  members: Pick<Members, 'archives' | 'live'>,
  state: SeriesState,
): Archive | undefined {
  return (
    members.archives.find(({ name }) => name === state.inherits) ??
    formerLive(members, state) ??
    (members.live ? undefined : members.archives.at(-1))
  );
}

export async function readDesiredDefinition(
  { db, server, config, time }: AnySeries,
  members: Members,
  state: SeriesState,
): Promise<{ desired: Definition; live?: Definition }> {
  const [live, inherited] = await Promise.all(
    [members.live, ancestorOf(members, state)].map(
      async (member) => member && readDefinition(db, server, member),
    ),
  );
  const desired = desiredDefinition(config, time.path, live, inherited);
  // By the record, as the application's writes make collections too.
  if (state.settings?.compression) desired.options = withCompression(desired.options);
  return { desired, live };
}
