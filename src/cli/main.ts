#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import yargs from 'yargs';
import { nearestName } from '../config/nearest.js';
import { isSetupError, RotateError } from '../errors.js';
import type { Arguments, Command } from './invocation.js';
import { EXIT, warn } from './output.js';
import { COMMANDS, GLOBAL_OPTIONS } from './usage.js';

// yargs takes a lone dash for the start of an option.
const STDIN = '\0stdin';

/** For yargs' "Unknown argument: retention". A flag of another command is no help. */
function suggestFlag(message: string): string {
  const given = /^Unknown arguments?: ([\w-]+)/.exec(message)?.[1];
  if (!given || !process.argv.some((word) => word.startsWith(`--${given}`))) return '';
  const own = COMMANDS.find(([usage]) => process.argv.includes(usage.split(' ')[0]!))?.[2];
  const near = nearestName(given, Object.keys({ ...GLOBAL_OPTIONS, ...own }));
  return near ? ` Did you mean --${near}?` : '';
}

function parseArguments(): Arguments {
  const { version } = JSON.parse(
    readFileSync(new URL('../../package.json', import.meta.url), 'utf8'),
  ) as { version: string };
  const parser = yargs(process.argv.slice(2).map((word) => (word === '-' ? STDIN : word)))
    .scriptName('mongo-rotate')
    .usage('logrotate for MongoDB\n\n$0 <command> [options]')
    .epilogue('A filter or a pipeline may be @FILE, or - for standard input.')
    .locale('en')
    .parserConfiguration({
      'parse-numbers': false,
      'parse-positional-numbers': false,
      'dot-notation': false,
    })
    .options(GLOBAL_OPTIONS)
    .group(Object.keys(GLOBAL_OPTIONS), 'Common options:')
    .demandCommand(1, 'Name a command')
    .recommendCommands()
    .strict()
    .version(version)
    .alias('help', 'h')
    // yargs formats its help at every run, and wrapping is slow: wrap only when it is asked for.
    .wrap(
      process.argv.some((word) => /^(-h|-*help)$/.test(word))
        ? Math.min(100, process.stdout.columns || 100)
        : null,
    )
    .fail((message) => {
      // A filter without its quotes falls into words, which may be personal.
      if (process.argv.includes('erase'))
        message = message.replace(
          /^(Unknown arguments?): .*/s,
          '$1, or a filter that is not in quotes',
        );
      throw new RotateError(
        'USAGE',
        `${message.replace(/\s+/g, ' ').replace(/(?<!\?)$/, '.')}${suggestFlag(message)} See mongo-rotate --help.`,
      );
    });
  for (const [usage, summary, options] of COMMANDS) parser.command(usage, summary, options);

  const { _, files, ...parsed } = parser.parseSync();
  const repeated = Object.keys(parsed).find((name) => Array.isArray(parsed[name]));
  if (repeated)
    throw new RotateError('USAGE', `--${repeated} is given more than once. Give it once.`);
  if (_.length > 1) throw new RotateError('USAGE', 'There are words after "--". Leave them out.');
  const paths = (files as string[] | undefined)?.map((path) => (path === STDIN ? '-' : path));
  for (const name in parsed) if (parsed[name] === STDIN) parsed[name] = '-';
  return { ...parsed, command: String(_[0]), files: paths };
}

/** Only the module of the command that runs is loaded, so that it starts sooner. */
async function load(name: string): Promise<Command> {
  if (name === 'run') return (await import('./commands/run.js')).run;
  if (name === 'erase') return (await import('./commands/erase.js')).erase;
  if (name === 'verify') return (await import('./commands/verify.js')).verify;
  if (name === 'import') return (await import('./commands/import.js')).run;
  if (name === 'find' || name === 'count' || name === 'aggregate' || name === 'tail')
    return (await import('./commands/queries.js'))[name];
  if (name === 'status' || name === 'check' || name === 'history')
    return (await import('./commands/reports.js'))[name];
  return (await import('./commands/changes.js'))[name === 'plan' ? name : 'change'];
}

async function main(): Promise<number> {
  const args = parseArguments();
  const [{ invoke }, run] = await Promise.all([import('./invocation.js'), load(args.command)]);
  return (await invoke(args, run)) ?? EXIT.done;
}

// A reader that closes the pipe early, as `head` does, is not a failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') warn(`mongo-rotate: cannot write the output: ${error.message}`);
  process.exit(error.code === 'EPIPE' ? EXIT.done : EXIT.failed);
});
process.stderr.on('error', () => {});

process.exitCode = await main().catch(async (cause: unknown) => {
  const { toRotateError } = await import('../mongo/errors.js');
  const error = toRotateError(cause);
  for (const line of error.message.split('\n')) warn(`mongo-rotate: ${line}`);
  return isSetupError(error.code) ? EXIT.usage : EXIT.failed;
});
