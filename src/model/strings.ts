/** Whether it is a string that JavaScript orders as the server orders its UTF-8 bytes. */
export function sortsAsUtf8(value: unknown): value is string {
  return typeof value === 'string' && !/[\ud800-\uffff]/.test(value);
}
