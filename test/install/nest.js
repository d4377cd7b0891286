import { cpSync } from 'node:fs';
import { shell } from './shell.js';

/** Compiles and tests a CommonJS NestJS project, in which Mongoose 8 has its own copy of the driver. */
export async function checkNest(folder, tarball, uri) {
  cpSync('test/install/nest', folder, { recursive: true });
  await shell(folder, `npm install "${tarball}" && npx tsc && npx jest`, { MONGODB_URI: uri });
}
