# Every key is described in docs/configuration.md.

# Or set MONGODB_URI, or MONGODB_URI_FILE for a mounted secret.
uri: mongodb://localhost:27017/logs

# Periods begin at midnight in this zone, whatever the machine's is.
timezone: UTC

# /healthz, /readyz and /metrics. Off unless set.
http: { host: 127.0.0.1, port: 9464 }

collections:
  # At each month's end, events becomes events-YYYYMM and a fresh one takes its place.
  events:
    period: month # or day, week, year
    # nameFormat: '{name}_{yyyy}_{MM}' # to adopt archives that are named another way
    timeField: time # the field with the time, or _id for the time in an ObjectId
    timeFormat: date # or millis, seconds (since 1970) or iso (a string)
    indexes: # added to those that the collection has
      - key: { host: 1, time: 1 }
    retention: # leave it out to keep everything
      periods: 12 # the live month and the 12 before it
      # maxSize: 500GB # also drop the oldest archives while the series is larger
    # maxSize: 50GB # also rotate early, into parts
    # compression: zstd # less disk, from the next rotation
    # exportTo: { directory: /archive } # a verified copy before each drop
    # exportTo: { s3: { bucket: archive, prefix: prod/ } } # or in S3, with the usual AWS credentials
    # view: events-all # all periods, for Compass and other languages
    # appendOnly: true # only this tool changes archives, so reports may be cached

  # MongoDB deletes each document 30 days after its createdAt.
  sessions: { policy: ttl, timeField: createdAt, expireAfter: 30d }

  # The newest 100 MB or 5,000 documents, whichever is less.
  debugLog: { policy: capped, size: 100MB, max: 5000 }

  # The newest 100 documents of each client.
  clientEvents: { policy: keepLast, by: clientId, keep: 100, timeField: createDate }
