import type { ReadRequest } from '../plan/read-plan.js';

/** The layout that an attempt relied on no longer holds. Callers never see it. */
export class StaleLayout extends Error {
  constructor(readonly documentsMoved = false) {
    super('The collections changed');
  }
}

/** The data does not suit the plan, so `request`, or else the plan's fallback, must run. Callers never see it. */
export class NeedsFallback extends Error {
  constructor(readonly request?: ReadRequest) {
    super('The plan does not suit the data');
  }
}
