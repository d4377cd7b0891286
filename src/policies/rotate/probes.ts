import type { RotateConfig } from '../../config/schema.js';
import { exportRecordsQuery } from '../../export/records.js';
import type { Maintained, Probed } from '../../maintain/policy.js';
import { ALL_TIME } from '../../model/time-codec.js';
import { hasTimeIndex } from '../../mongo/indexes.js';
import type { Branch } from '../../mongo/union.js';
import { isFencedAt } from '../../series/members.js';
import { sizeQuery } from '../../series/stats.js';
import { FEW_LATE } from './enforcement.js';
import { breachQuery, whyCheap } from './observe/fences.js';

/** Ordinary inserts into the live collection change none of these answers, unless a limit on size makes them matter. */
export function rotationProbes(
  series: Maintained<RotateConfig>,
  { members, indexes, cutoff }: Probed,
): Branch[] {
  const { name, config, time, scans } = series;
  const { live, archives, unfiled } = members;
  const probes: Branch[] = [];
  if (live) {
    probes.push({ name, stages: [{ $limit: 1 }, { $count: 'filled' }] });
    if (config.retention?.maxSize) probes.push(sizeQuery(name));
    else if (config.maxSize) {
      const total = { $group: { _id: null, size: { $sum: '$size' } } };
      const isFull = { $match: { size: { $gte: config.maxSize } } };
      probes.push({ name, stages: [...sizeQuery(name).stages, total, isFull] });
    }
  }
  if (hasTimeIndex(indexes, time.path)) {
    const lateOrUndated = time.beyond({ start: cutoff ?? ALL_TIME.start, end: ALL_TIME.end });
    const stages = [{ $match: lateOrUndated }, { $limit: FEW_LATE + 1 }, { $count: 'n' }];
    probes.push({ name, stages });
  }
  return [
    ...probes,
    ...archives.flatMap((archive) => {
      const cheap = archive.fence && whyCheap(scans, archive);
      const isExact = isFencedAt(archive, archive.period);
      const needsSize = cheap !== 'indexed' || !isExact || config.retention?.maxSize;
      return [
        ...(cheap ? [breachQuery(time, archive)] : []),
        ...(needsSize ? [sizeQuery(archive.name)] : []),
      ];
    }),
    ...unfiled.map((member) => sizeQuery(member.name)),
    exportRecordsQuery(name),
  ];
}
