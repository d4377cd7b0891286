# Prometheus alert rules. List this file under rule_files.
# A series is known by db and series. If two clusters share those names, add a label that tells them apart to each "by".
groups:
  - name: mongo-rotate
    rules:
      - alert: MongoRotateDown
        expr: absent(mongo_rotate_failing)
        for: 10m
        annotations:
          summary: No mongo-rotate daemon is reporting.
      - alert: MongoRotateSeriesDown
        # Silence it after you take a series out of the configuration. It ends by itself in a week.
        # A series that was found through "databases" may have been dropped, so it counts only if all of them have gone.
        expr: >-
          max by (db, series) (max_over_time(mongo_rotate_failing[7d]))
          unless max by (db, series) (mongo_rotate_failing)
          unless max by (db, series) (max_over_time(mongo_rotate_discovered[7d]) and on (job, databases) mongo_rotate_discovered)
        for: 10m
        annotations:
          summary: 'No daemon reports on {{ $labels.db }}.{{ $labels.series }} any more.'
      - alert: MongoRotateFailing
        expr: min by (db, series) (mongo_rotate_failing) == 1
        for: 15m
        annotations:
          summary: 'Every pass over {{ $labels.db }}.{{ $labels.series }} fails. See the log, or "mongo-rotate status".'
      - alert: MongoRotateStalled
        expr: time() - max by (db, series) (mongo_rotate_last_success_timestamp_seconds) > 3600
        for: 10m
        annotations:
          summary: 'No pass over {{ $labels.db }}.{{ $labels.series }} has succeeded for an hour. See the log.'
      - alert: MongoRotateOverdue
        # The second half also holds while the daemon cannot reach the database.
        expr: min by (db, series) (mongo_rotate_rotation_overdue) == 1 or time() - max by (db, series) (mongo_rotate_next_rotation_timestamp_seconds) > 60
        for: 10m
        annotations:
          summary: '{{ $labels.db }}.{{ $labels.series }} has not been rotated on time.'

      # A failing replica may only be repeating what it last saw, so these go by the others.
      - alert: MongoRotateRetentionPaused
        expr: max by (db, series) (mongo_rotate_retention_paused unless mongo_rotate_failing == 1) == 1
        for: 10m
        annotations:
          summary: 'Retention of {{ $labels.db }}.{{ $labels.series }} waits for a person. Run "mongo-rotate status".'
      - alert: MongoRotateRetentionOverdue
        expr: max by (db, series) (mongo_rotate_retention_overdue unless mongo_rotate_failing == 1) == 1
        for: 30m
        annotations:
          summary: '{{ $labels.db }}.{{ $labels.series }} has documents that are overdue for deletion. Run "mongo-rotate status".'
      - alert: MongoRotateUndated
        # A writer that comes and goes turns the gauge on and off.
        expr: max by (db, series) (avg_over_time(mongo_rotate_undated_growing[30m]) unless mongo_rotate_failing == 1) > 0.25
        for: 10m
        annotations:
          summary: 'Documents keep arriving in {{ $labels.db }}.{{ $labels.series }} with no time, and never expire. Correct the writer.'
      - alert: MongoRotateDrift
        expr: max by (db, series) (mongo_rotate_drift unless mongo_rotate_failing == 1) == 1
        for: 30m
        annotations:
          summary: '{{ $labels.db }}.{{ $labels.series }} lacks an index or an option. Run "mongo-rotate status".'
