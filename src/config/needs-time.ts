/** Whether the policy deletes by time, so that every document needs the time field. */
export function needsTime(policy: string): boolean {
  return policy === 'rotate' || policy === 'ttl';
}
