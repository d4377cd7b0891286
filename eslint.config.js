import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';
import local from './scripts/eslint-rules.js';

/** Lowest first. A file imports only from its own layer or a lower one. */
const LAYERS = [
  ['errors.ts', 'text.ts', 'documents.ts', 'recent.ts'],
  'model/',
  'mongo/',
  'config/',
  'series/',
  'export/',
  'query/plan/',
  'query/run/',
  'write/',
  'query/api/',
  'mongoose/',
  'maintain/',
  'policies/',
  'rotator.ts',
  'ingest/',
  'daemon/',
  ['cli/', 'index.ts', 'mongoose.ts'],
];

const forbid = (message, ...selectors) => selectors.map((selector) => ({ selector, message }));

const RAW_OPTION = forbid(
  "The driver's raw option leaves error replies undecoded too. Use rawCursor or a BatchCursor.",
  'ObjectExpression > Property[key.name="raw"]:not([value.value=false], NewExpression[callee.name="BatchCursor"] *)',
);

const restrict = (files, ...lists) => ({
  files: [files],
  rules: { 'no-restricted-syntax': ['error', ...RAW_OPTION, ...lists.flat()] },
});

const DRIVER_INTERNALS = forbid(
  "The driver's internals belong in src/mongo.",
  'Identifier[name=/^(onDemand|serializeInto|serverSession|ServerDescription|TopologyDescription)$/]',
  'ImportDeclaration[source.value=/^(bson|mongodb.lib)/]',
  ':matches(ClassDeclaration, ClassExpression)[superClass.name=/^(MongoClient|Db|Collection|ObjectId|ReadPreference)$/]',
  // A server selector is passed to the driver as a read preference.
  'TSAsExpression[typeAnnotation.typeName.name=/^ReadPreference/]',
);

/** Values of these classes are translated on their way to the caller's driver. */
const VALUES = 'Binary|Code|Decimal128|Double|Int32|Long|MaxKey|MinKey|ObjectId|Timestamp|UUID';
const FROM_DRIVER = 'ImportDeclaration[source.value="mongodb"][importKind="value"]';

/** The caller's driver may be another copy than ours. See "Copies of the driver" in docs/architecture.md. */
const ANY_COPY = [
  ...forbid(
    "Take this from driverOf(db) or mongo/bson.ts, as the caller's driver may be another copy.",
    `${FROM_DRIVER} > ImportSpecifier[importKind="value"][imported.name!=/^(${VALUES}|BSONType)$/]`,
    `${FROM_DRIVER} > :matches(ImportNamespaceSpecifier, ImportDefaultSpecifier)`,
    'ImportExpression[source.value="mongodb"]',
    'ImportSpecifier[imported.name="OWN_DRIVER"]',
  ),
  ...forbid(
    'This is false for a value of another copy of the driver. Use _bsontype, isEqual or isSameUuid.',
    `BinaryExpression[operator="instanceof"][right.name=/^(${VALUES})$/]`,
    'ImportSpecifier[imported.name="isDeepStrictEqual"]',
    'CallExpression[callee.property.name="equals"]:has(Identifier[name=/uuid/i])',
  ),
  ...forbid(
    "Use ownDatabase, whose commands are translated for the caller's driver.",
    'CallExpression[callee.property.name=/^(db|bulkWrite)$/]:matches([callee.object.name="client"], [callee.object.property.name="client"])',
  ),
];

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
  restrict('src/**', DRIVER_INTERNALS, ANY_COPY),
  restrict('src/{model,query/plan}/**', DRIVER_INTERNALS, ANY_COPY, INPUT_AND_OUTPUT),
  restrict('src/mongo/**', ANY_COPY),
  // These make the copies work together, or handle only what our own copy has made.
  restrict('src/{cli/connect,ingest/entries}.ts', DRIVER_INTERNALS),
  restrict(
    'src/mongo/{bson,database,driver,exact,extended-json,raw,to-json,translate,verbatim}.ts',
  ),
  {
    rules: {
      '@typescript-eslint/no-unused-vars': [
        'error',
        { ignoreRestSiblings: true, argsIgnorePattern: '^_', varsIgnorePattern: '^_' },
      ],
    },
  },
);
