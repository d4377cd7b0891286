# Prometheus alert rules. List this file under rule_files.
groups:
  - name: mongo-rotate
    rules:
      - alert: MongoRotateDown
        expr: absent(mongo_rotate_failing)
        for: 10m
        annotations:
          summary: No mongo-rotate daemon is reporting.
      - alert: MongoRotateOverdue
        # The second half also holds while the daemon cannot reach the database.
        expr: min by (series) (mongo_rotate_rotation_overdue) == 1 or time() - max by (series) (mongo_rotate_next_rotation_timestamp_seconds) > 60
        for: 10m
        annotations:
          summary: '{{ $labels.series }} has not been rotated on time.'
      - alert: MongoRotateRetentionPaused
        expr: max by (series) (mongo_rotate_retention_paused) == 1
        for: 10m
        annotations:
          summary: 'Retention of {{ $labels.series }} waits for a person. Run "mongo-rotate status".'
      - alert: MongoRotateDrift
        expr: max by (series) (mongo_rotate_drift) == 1
        for: 30m
        annotations:
          summary: '{{ $labels.series }} lacks an index or an option. Run "mongo-rotate status".'
      - alert: MongoRotateFailing
        expr: min by (series) (mongo_rotate_failing) == 1
        for: 15m
        annotations:
          summary: 'Every pass over {{ $labels.series }} fails. See the log, or "mongo-rotate status".'
