import { findTool, serverSource } from '../../scripts/mongodb.js';
import { canStartS3, isolateAws } from '../../scripts/s3.js';

/** Before the workers start, or two of them would install into the same folder at once. */
export default function installTools() {
  serverSource();
  for (const tool of ['mongorestore', 'promtool']) findTool(tool);
  // The workers, and all that they start, inherit this environment.
  isolateAws();
  process.env.HAS_S3 = canStartS3() ? '1' : '';
  if (!process.env.HAS_S3)
    console.error(
      '\nThe tests of the S3 store are left out: they need micromamba, or minio and mcli.',
    );
}
