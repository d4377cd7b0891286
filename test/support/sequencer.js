import Sequencer from '@jest/test-sequencer';

const SLOW = /\/(differential|sharded|under-load|interruption|import|refile|application)\.test/;

/** Slow files go first, so that the workers end together. Jest learns their times only by a run. */
export default class SlowFirst extends Sequencer {
  sort(tests) {
    return super.sort(tests).sort((a, b) => SLOW.test(b.path) - SLOW.test(a.path));
  }
}
