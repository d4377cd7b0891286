export default {
  testMatch: ['<rootDir>/test/**/*.test.ts'],
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  transform: {
    '\\.ts$': [
      'ts-jest',
      {
        useESM: true,
        diagnostics: { ignoreCodes: [151001] },
        tsconfig: { rootDir: '.', module: 'ESNext', moduleResolution: 'bundler' },
      },
    ],
  },
  globalSetup: './test/support/start-servers.js',
  globalTeardown: './test/support/stop-servers.js',
  // The files share two servers, and some set fail points or load them heavily.
  maxWorkers: 1,
  testTimeout: 120_000,
};
