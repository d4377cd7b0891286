import { findTool, serverSource } from '../../scripts/mongodb.js';

/** Before the workers start, or two of them would install into the same folder at once. */
export default function installTools() {
  serverSource();
  for (const tool of ['mongorestore', 'promtool']) findTool(tool);
}
