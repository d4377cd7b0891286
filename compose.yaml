# For trying it out: a one-member replica set with no password and an S3 server, reachable from this machine only.
services:
  mongo:
    image: mongo:8.0
    command: --replSet rs0
    ports: ['127.0.0.1:27017:27017']
    volumes: ['data:/data/db']
    healthcheck:
      test:
        - CMD
        - mongosh
        - --quiet
        - --eval
        - "if (!db.hello().setName) rs.initiate({ _id: 'rs0', members: [{ _id: 0, host: 'localhost:27017' }] }); quit(db.hello().isWritablePrimary ? 0 : 1)"
      interval: 2s
      timeout: 10s
      retries: 30

  s3:
    image: chrislusf/seaweedfs:4.18
    command: server -s3 -ip=127.0.0.1 -ip.bind=0.0.0.0 -master.volumeSizeLimitMB=256 -volume.max=0 -master.telemetry=false
    environment: &credentials
      AWS_ACCESS_KEY_ID: tryout
      AWS_SECRET_ACCESS_KEY: tryout-secret
    ports: ['127.0.0.1:8333:8333']
    volumes: ['archive:/data']
    healthcheck:
      # It makes the bucket, once.
      test: >-
        wget -qO /dev/null http://127.0.0.1:8333/healthz && (wget -qO /dev/null http://127.0.0.1:8888/buckets/archive/
        || echo s3.bucket.create -name archive | weed shell)
      interval: 2s
      timeout: 10s
      retries: 30

  mongo-rotate:
    build: .
    restart: unless-stopped
    stop_grace_period: 1m
    depends_on:
      mongo: { condition: service_healthy }
      s3: { condition: service_healthy }
    configs: [mongo-rotate.yaml]
    environment:
      <<: *credentials
      MONGO_ROTATE_CONFIG: /mongo-rotate.yaml
      MONGODB_URI: mongodb://mongo/logs?directConnection=true
    ports: ['127.0.0.1:9464:9464']

configs:
  mongo-rotate.yaml:
    content: |
      collections:
        events:
          retention: { periods: 12 }
          exportTo:
            s3: { bucket: archive, endpoint: 'http://s3:8333' }

volumes:
  data:
  archive:
