# Build the Dockerfile, push it to your registry, and put its name under "image". Then:
#   kubectl create secret generic mongo-rotate --from-file=uri=<file with the URI>
#   kubectl apply -f kubernetes.yaml
# For exportTo.s3, first give the pod's service account a role with s3-policy.json, or give it keys:
#   kubectl create secret generic mongo-rotate-s3 --from-env-file=<file with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY>
apiVersion: v1
kind: ConfigMap
metadata:
  name: mongo-rotate
data:
  config.yaml: |
    collections:
      events:
        retention: { periods: 12 }
        # exportTo: { s3: { bucket: archive, prefix: prod/, region: eu-west-1 } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mongo-rotate
spec:
  # More replicas are safe: they share a lease in MongoDB. With exportTo.directory, they must share the volume too; exportTo.s3 needs none.
  replicas: 1
  selector:
    matchLabels: { app: mongo-rotate }
  template:
    metadata:
      labels: { app: mongo-rotate }
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '9464'
    spec:
      automountServiceAccountToken: false
      # Else a Service named mongo-rotate-http would set MONGO_ROTATE_HTTP_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: mongo-rotate
          image: mongo-rotate:0.2.0
          env:
            - { name: MONGO_ROTATE_CONFIG, value: /etc/mongo-rotate/config.yaml }
            - { name: MONGODB_URI_FILE, value: /run/secrets/mongo-rotate/uri }
          envFrom:
            - secretRef: { name: mongo-rotate-s3, optional: true }
          ports:
            - { name: http, containerPort: 9464 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 10m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/mongo-rotate, readOnly: true }
            - { name: secret, mountPath: /run/secrets/mongo-rotate, readOnly: true }
      volumes:
        - name: config
          configMap: { name: mongo-rotate }
        - name: secret
          secret: { secretName: mongo-rotate }
