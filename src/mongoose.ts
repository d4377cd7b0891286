import type { Document } from 'mongodb';
import { attach, type Model } from './mongoose/attach.js';
import {
  checkCollectionOptions,
  type RotatingCollectionOptions,
} from './query/api/collection-options.js';
import { unsupported } from './query/plan/options.js';

export interface RotatingPluginOptions extends RotatingCollectionOptions {
  /** Mongoose's own: as a global plugin, apply only to schemas with one of these `pluginTags`. */
  tags?: string[];
  /** Mongoose's own: skip a schema that has the plugin already. */
  deduplicate?: boolean;
}

type Static = (this: Model, ...args: unknown[]) => unknown;

/** Makes a schema's models read and write every period of their collection: `schema.plugin(rotatingPlugin)`. */
export function rotatingPlugin(schema: { statics: object }, options?: RotatingPluginOptions): void {
  const { tags, deduplicate, ...own } = options ?? {};
  checkCollectionOptions(own);
  const statics = schema.statics as Record<string, Static | undefined>;

  /** `work` gets the call that would have been made: to another plugin's static, or to Mongoose's. */
  function around(
    name: string,
    work: (model: Model, call: () => unknown, args: unknown[]) => unknown,
  ): void {
    const earlier = statics[name];
    statics[name] = function (...args) {
      const call = (): unknown => (earlier ?? (this.base.Model[name] as Static)).apply(this, args);
      // A global plugin also meets time series, which are never rotated.
      return this.schema.options.timeseries ? call() : work(this, call, args);
    };
  }

  // Mongoose calls init() on each model that it compiles. The schema's "init" event would tell as
  // much, but its listeners are lost when the schema is added to another, or used on another Mongoose.
  around('init', (model, call) => {
    attach(model, own);
    return call();
  });

  around('useConnection', (model, call) => {
    call();
    attach(model, own);
    return model;
  });

  around('cleanIndexes', async (_model, call, [given]) => {
    if ((given as Document | undefined)?.hideIndexes)
      throw unsupported('The option "hideIndexes"', 'Leave it out, to drop the indexes.');
    return await call();
  });
}
