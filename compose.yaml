# For trying it out: a one-member replica set with no password, reachable from this machine only.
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

  mongo-rotate:
    build: .
    restart: unless-stopped
    stop_grace_period: 1m
    depends_on:
      mongo: { condition: service_healthy }
    environment:
      MONGODB_URI: mongodb://mongo/logs?directConnection=true
      MONGO_ROTATE_RETAIN: '12'
    ports: ['127.0.0.1:9464:9464']

volumes:
  data:
