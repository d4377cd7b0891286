import * as z from 'zod';

const ENDPOINT_HELP = 'write a URL like https://s3.example.com:9000';

const CREDENTIALS_HELP =
  'credentials do not belong in the file; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use a role';
const credential = z.never(CREDENTIALS_HELP).optional();

/** No message here may quote its input, which could hold a secret. */
const endpoint = z
  .string(ENDPOINT_HELP)
  .refine((url) => !/[@?#]/.test(url), {
    error: CREDENTIALS_HELP,
    abort: true,
  })
  .refine((url) => /^https?:\/\/\S+$/.test(url) && URL.canParse(url), ENDPOINT_HELP)
  .transform((url) => url.replace(/\/+$/, ''));

/** It names a folder, so it gains a closing slash. */
const prefix = z
  .string()
  .transform((path) => path.replace(/^\/+|\/+$/g, ''))
  .refine(
    (path) => !/\/\/|(^|\/)\.\.?(\/|$)|\p{Cc}/u.test(path) && Buffer.byteLength(path) <= 600,
    'write a path like prod/logs/, of at most 600 bytes and without //, . or ..',
  )
  .transform((path) => path && `${path}/`);

export const s3Target = z.strictObject(
  {
    bucket: z
      .string('name the bucket')
      .regex(/^[\w][\w.-]{1,253}\w$/, 'write the name alone, like archive; a path goes in prefix'),
    prefix: prefix.optional(),
    region: z
      .string()
      .regex(/^[a-z\d]+(-[a-z\d]+)*$/i, 'write a region like eu-west-1')
      .optional(),
    endpoint: endpoint.optional(),
    accessKeyId: credential,
    secretAccessKey: credential,
    credentials: credential,
  },
  'write it like { bucket: archive, prefix: prod/ }',
);

export type S3Target = z.output<typeof s3Target>;
