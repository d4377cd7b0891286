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

export default {
  projects: [
    { ...common, displayName: 'unit', testMatch: ['<rootDir>/test/**/*.unit.test.ts'] },
    {
      ...common,
      displayName: 'server',
      testMatch: ['<rootDir>/test/**/*.test.ts', '!**/*.unit.test.ts'],
      globalSetup: './test/support/install-tools.js',
      testEnvironment: './test/support/environment.js',
    },
  ],
  testSequencer: './test/support/sequencer.js',
  maxWorkers: 2,
  testTimeout: 120_000,
};
