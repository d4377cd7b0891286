import type { Options } from 'yargs';

const text = (describe: string): Options => ({ type: 'string', describe, requiresArg: true });
const flag = (describe: string): Options => ({ type: 'boolean', describe });

export const GLOBAL_OPTIONS: Record<string, Options> = {
  config: text('YAML or JSON configuration file'),
  uri: text('MongoDB URI (or MONGODB_URI, MONGODB_URI_FILE)'),
  db: text('Database, if the URI names none; with --databases, the one to work on'),
  databases: text("Serve every database that matches, like 'tenant_*,shared'"),
  collection: text('The series to work on (without a file: events)'),
  retain: text('Periods to keep besides the live one, or all'),
  'time-field': text('The field with the time, or _id (default: time)'),
  'time-format': text('date, millis, seconds or iso (default: date)'),
  'name-format': text('How archives are named, like {name}_{yyyy}_{MM}'),
  period: text('day, week, month or year (default: month)'),
  timezone: text('IANA zone of the periods (default: UTC)'),
  json: flag('Print one JSON value'),
};

const dryRun = { 'dry-run': flag('Say what would be done, and change nothing') };
const range = {
  from: text('Earliest time, inclusive: a date in the configured zone, or like 7d or 90min ago'),
  to: text('Latest time, exclusive'),
  'include-exports': flag('Also read the periods that have left the database'),
  explain: flag('Show which collections are read or skipped, and why'),
};
const window = { limit: text('At most this many'), skip: text('Skip this many first') };
const FORMATS = ['ndjson', 'json', 'csv', 'table'];
const documents = {
  ...range,
  ...window,
  sort: text('Like "{time: -1}", or a field; --sort=-time is newest first'),
  project: text('Like "{host: 1}", or host,path'),
  format: {
    ...text('Output format (default: ndjson)'),
    choices: FORMATS,
  },
};

export const COMMANDS: [usage: string, summary: string, options: Record<string, Options>][] = [
  [
    'run',
    'Run the daemon',
    {
      once: flag('Do one pass and exit'),
      'http-host': text('Address for /healthz, /readyz and /metrics'),
      'http-port': text('Port for them'),
      ...dryRun,
    },
  ],
  [
    'rotate',
    'Rotate if due, then refile up to the limit',
    {
      force: flag('Rotate now'),
      yes: flag('Confirm a first rotation that would weaken a unique index'),
      'change-calendar': flag(
        'Accept a period, zone or time field that differs from the recorded one',
      ),
      ...dryRun,
    },
  ],
  [
    'prune',
    'Apply retention',
    {
      yes: flag('Confirm the changes that are paused'),
      'all-databases': flag('Let --yes confirm them in every database'),
      ...dryRun,
    },
  ],
  ['plan', 'Show what the next pass would do, and why', { at: text('Plan for this date instead') }],
  ['status', 'Show periods, sizes, holds and what needs attention', {}],
  ['check', 'Check the configuration, server, privileges and data', {}],
  [
    'history',
    'Show what was done, when and by whom',
    { limit: text('Entries to show (default: 50)') },
  ],
  ['find [filter]', 'Find documents in all periods', documents],
  [
    'count [filter]',
    'Count documents in all periods',
    {
      by: text('Count by hour, day, week, month or a field'),
      ...range,
      ...window,
      format: {
        ...text('With --by (default: table on a terminal, else ndjson)'),
        choices: FORMATS,
      },
    },
  ],
  ['aggregate <pipeline>', 'Run a pipeline over all periods', documents],
  [
    'tail [filter]',
    'Show the last documents',
    {
      lines: { ...text('How many (default: 10)'), alias: 'n' },
      follow: { ...flag('Keep printing new ones'), alias: 'f' },
    },
  ],
  [
    'import <files..>',
    'Load access logs or JSON lines; - is standard input',
    {
      omit: text('Fields to leave out, separated by commas'),
      'write-concern': { ...text('Acknowledgement to wait for'), choices: ['0', '1', 'majority'] },
      ...dryRun,
    },
  ],
  [
    'refile',
    'Move every archived document to its own period',
    { rate: text('At most this many documents a second'), ...dryRun },
  ],
  [
    'hold <PERIOD>',
    'Keep a period, or a range like 2024-01..2024-06, from every deletion',
    {
      name: text('A name for this hold'),
      reason: text('Why'),
      until: text('When the hold ends'),
      ...dryRun,
    },
  ],
  [
    'release <PERIOD>',
    'End the hold on a period or range',
    { name: text('Which hold, if there are several'), ...dryRun },
  ],
  ['export <PERIOD>', 'Write a period or range to exportTo, and verify it', dryRun],
  ['restore <PERIOD>', 'Bring a period or range back from exportTo, and hold it', dryRun],
  [
    'erase <filter>',
    'Delete the matching documents from every period and every export',
    {
      yes: flag('Erase them. Without it, they are only counted'),
      'override-holds': flag('Erase from held periods too'),
      reason: text('For the receipt in the history, such as a ticket number'),
      ...dryRun,
    },
  ],
  ['verify [PERIOD]', 'Read back all exports, or those of a period or range', {}],
];
