# The secret "batchjobs" holds DATABASE_URL, SECRET_KEY and the rest of the environment.
# Its ALLOWED_HOSTS must include localhost, which the probe gives as its host.
apiVersion: batch/v1
kind: Job
metadata:
  name: batchjobs-migrate
spec:
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: migrate
          image: batchjobs:1.2
          args: [batchjobs, migrate]
          envFrom: [secretRef: {name: batchjobs}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: batchjobs-web
spec:
  replicas: 2
  selector:
    matchLabels: {app: batchjobs-web}
  template:
    metadata:
      labels: {app: batchjobs-web}
    spec:
      containers:
        - name: web
          image: batchjobs:1.2
          args: [batchjobs, serve, --web-only, --host, 0.0.0.0]
          envFrom: [secretRef: {name: batchjobs}]
          ports: [containerPort: 8000]
          readinessProbe:
            httpGet:
              path: /healthz
              port: 8000
              httpHeaders: [{name: Host, value: localhost}]
            timeoutSeconds: 6
          # This does not ask the database, because a restart would not bring that back.
          livenessProbe:
            tcpSocket: {port: 8000}
            periodSeconds: 20
---
apiVersion: v1
kind: Service
metadata:
  name: batchjobs-web
spec:
  selector: {app: batchjobs-web}
  ports: [{port: 80, targetPort: 8000}]
---
# The pods of a StatefulSet keep their names, so what staff have set for a server outlives a deploy.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: batchjobs-batch
spec:
  replicas: 2
  serviceName: batchjobs-batch
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: batchjobs-batch}
  template:
    metadata:
      labels: {app: batchjobs-batch}
    spec:
      # Longer than the 20 s of BATCH_GRACE_SECONDS and the 8 s that a server may take after them.
      terminationGracePeriodSeconds: 40
      containers:
        - name: batch
          image: batchjobs:1.2
          args: [batchjobs, batch_server, --name, $(POD)]
          envFrom: [secretRef: {name: batchjobs}]
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          readinessProbe:
            exec:
              command: [sh, -c, 'batchjobs batch_health --server "$POD"']
            periodSeconds: 30
            timeoutSeconds: 20
          # A server rides out a database outage, so it is restarted only after ten minutes of silence.
          livenessProbe:
            exec:
              command: [sh, -c, 'batchjobs batch_health --server "$POD"']
            periodSeconds: 60
            timeoutSeconds: 20
            failureThreshold: 10
