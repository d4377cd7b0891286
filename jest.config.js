const common = {
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  transform: {
    '\\.ts$': [
      'ts-jest',
      {
        useESM: true,
        diagnostics: { ignoreCodes: [151001] },
        // With isolatedModules, a file is transpiled and its types are not checked.
        tsconfig: {
          rootDir: '.',
          module: 'ESNext',
          moduleResolution: 'bundler',
          isolatedModules: true,
        },
      },
    ],
  },
};

const withServers = {
  ...common,
  globalSetup: './test/support/install-tools.js',
  testEnvironment: './test/support/environment.js',
};

/** The files that also run with a client from driver 6.20. */
const SECOND_DRIVER =
  process.env.SECOND_DRIVER === 'all'
    ? '{deployments,export,maintain,mongo,policies,query,series,write}/**/*'
    : '{query/exact-reads,write/writer}';

/** Clusters, races, lag and the long matrices. CI runs them, as does ALL=1. */
const LONG = [
  'deployments/',
  'maintain/interruption',
  'policies/rotate/(application|under-load)',
  'query/(differential-|lag|many-archives|reads-during-change|strict)',
  'series/arbiter',
  'write/concurrent',
];
const runsAll = process.env.ALL === '1' || process.env.FULL === '1';

export default {
  projects: [
    { ...common, displayName: 'unit', testMatch: ['<rootDir>/test/**/*.unit.test.ts'] },
    {
      ...withServers,
      displayName: 'server',
      testMatch: ['<rootDir>/test/**/*.test.ts', '!**/*.unit.test.ts'],
      testPathIgnorePatterns: runsAll ? [] : LONG.map((path) => `<rootDir>/test/${path}`),
    },
    {
      ...withServers,
      displayName: 'second-driver',
      testMatch: [
        `<rootDir>/test/${SECOND_DRIVER}.test.ts`,
        '!**/*.unit.test.ts',
        '!**/driver.test.ts',
      ],
      resolver: './test/support/second-driver.cjs',
    },
  ],
  testSequencer: './test/support/sequencer.js',
  maxWorkers: 2,
  testTimeout: 120_000,
};
