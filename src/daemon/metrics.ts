import { Counter, Gauge, Registry } from 'prom-client';
import type { Attention } from '../maintain/job.js';
import type { SeriesReport } from '../maintain/report.js';
import { CapacityMetrics } from './capacity-metrics.js';

const PREFIX = 'mongo_rotate_';
const LABELS = ['db', 'series'];

export class Metrics {
  readonly registry = new Registry();
  readonly capacity = new CapacityMetrics(this.registry, PREFIX);
  readonly #attention: Record<Exclude<Attention['kind'], 'absent'>, Gauge> = {
    overdue: this.#gauge('rotation_overdue', '1 if a rotation is more than a minute late.'),
    paused: this.#gauge('retention_paused', '1 if deleting waits for a person.'),
    unexpired: this.#gauge('retention_overdue', '1 if documents are overdue for deletion.'),
    undated: this.#gauge('undated_growing', '1 if documents with no time keep arriving.'),
    drift: this.#gauge('drift', '1 if the live collection lacks an index or an option.'),
  };
  readonly #failing = this.#gauge('failing', '1 if the last pass ended with an error.');
  readonly #nextRotation = this.#gauge(
    'next_rotation_timestamp_seconds',
    'When the next rotation is due.',
  );
  readonly #lastSuccess = this.#gauge(
    'last_success_timestamp_seconds',
    'When a pass last ended with no job failing.',
  );
  readonly #steps = this.#counter('steps_total', 'Steps done.', ['action']);
  readonly #errors = this.#counter('errors_total', 'Passes that ended with an error.', ['code']);
  readonly #discovered = this.#gauge('discovered', '1 if it was found by these patterns.', [
    'databases',
  ]);
  /** The counters' further labels, by series. A sample can only be removed by all its labels. */
  readonly #counted = new Map<string, { action: Set<string>; code: Set<string> }>();

  constructor(private readonly patterns?: string[]) {}

  /** `latest` is the last report of each of the series' jobs, `report` among them. */
  record(db: string, report: SeriesReport, latest: SeriesReport[]): void {
    const series = { db, series: report.name };
    const isFailing = latest.some(({ error }) => error);
    const kinds = new Set(latest.flatMap(({ attention }) => attention.map(({ kind }) => kind)));
    for (const [kind, gauge] of Object.entries(this.#attention))
      gauge.set(series, Number(kinds.has(kind as Attention['kind'])));
    this.#failing.set(series, Number(isFailing));
    if (!isFailing) this.#lastSuccess.setToCurrentTime(series);
    if (report.nextRotation) this.#nextRotation.set(series, report.nextRotation.getTime() / 1000);
    if (this.patterns) this.#discovered.set({ ...series, databases: this.patterns.join() }, 1);

    const key = `${db}.${report.name}`;
    const counted = this.#counted.get(key) ?? { action: new Set(), code: new Set() };
    this.#counted.set(key, counted);
    for (const { action } of report.steps) {
      this.#steps.inc({ ...series, action });
      counted.action.add(action);
    }
    if (report.error) {
      this.#errors.inc({ ...series, code: report.error.code });
      counted.code.add(report.error.code);
    }
  }

  /** Removes every sample of a series. */
  forget(db: string, name: string): void {
    const series = { db, series: name };
    const others = [this.#failing, this.#nextRotation, this.#lastSuccess];
    for (const gauge of [...Object.values(this.#attention), ...others]) gauge.remove(series);
    this.#discovered.remove({ ...series, databases: this.patterns?.join() });
    const counted = this.#counted.get(`${db}.${name}`);
    for (const action of counted?.action ?? []) this.#steps.remove({ ...series, action });
    for (const code of counted?.code ?? []) this.#errors.remove({ ...series, code });
    this.#counted.delete(`${db}.${name}`);
    this.capacity.forget(db, name);
  }

  #gauge(name: string, help: string, labelNames: string[] = []): Gauge {
    return new Gauge({
      name: PREFIX + name,
      help,
      labelNames: [...LABELS, ...labelNames],
      registers: [this.registry],
    });
  }

  #counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({
      name: PREFIX + name,
      help,
      labelNames: [...LABELS, ...labelNames],
      registers: [this.registry],
    });
  }
}
