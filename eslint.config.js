import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';
import local from './scripts/eslint-rules.js';

/** Lowest first. A file imports only from its own layer or a lower one. */
const LAYERS = [
  ['errors.ts', 'text.ts', 'documents.ts'],
  'model/',
  'mongo/',
  'config/',
  'series/',
  'export/',
  'query/plan/',
  'query/run/',
  'write/',
  'query/api/',
  'maintain/',
  'policies/',
  'rotator.ts',
  'ingest/',
  'daemon/',
  ['cli/', 'index.ts'],
];

const forbid = (message, ...selectors) => selectors.map((selector) => ({ selector, message }));

const DRIVER_INTERNALS = forbid(
  "The driver's internals belong in src/mongo.",
  'Identifier[name=/^(onDemand|serializeInto|serverSession|ServerDescription|TopologyDescription)$/]',
  'ImportDeclaration[source.value=/^(bson|mongodb.lib)/]',
  ':matches(ClassDeclaration, ClassExpression)[superClass.name=/^(MongoClient|Db|Collection|ObjectId|ReadPreference)$/]',
  // A server selector is passed to the driver as a read preference.
  'TSAsExpression[typeAnnotation.typeName.name=/^ReadPreference/]',
);

const INPUT_AND_OUTPUT = forbid(
  'This folder is pure. Do the I/O in the caller, and pass its result in.',
  ':function[async=true]',
  'AwaitExpression',
  'Identifier[name=/^(Promise|Db|MongoClient|ClientSession|process|console|fetch|setTimeout)$/]',
  'ImportDeclaration[source.value=/^node:(?!(crypto|util)$)/]',
);

export default defineConfig(
  { ignores: ['dist', 'coverage'] },
  js.configs.recommended,
  ts.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ['src/**'],
    extends: [ts.configs.recommendedTypeCheckedOnly],
    plugins: { local },
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      'local/layers': ['error', ...LAYERS],
      'local/no-cycle': 'error',
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-deprecated': 'error',
      // The driver types every field of a server reply as `any`.
      '@typescript-eslint/no-unsafe-argument': 'off',
      '@typescript-eslint/no-unsafe-assignment': 'off',
      '@typescript-eslint/no-unsafe-member-access': 'off',
    },
  },
  {
    files: ['src/**'],
    ignores: ['src/mongo/**'],
    rules: { 'no-restricted-syntax': ['error', ...DRIVER_INTERNALS] },
  },
  {
    files: ['src/model/**', 'src/query/plan/**'],
    rules: { 'no-restricted-syntax': ['error', ...DRIVER_INTERNALS, ...INPUT_AND_OUTPUT] },
  },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }] } },
);
