# Per-service settings. The common ones are in every-pod.yaml and every-service.yaml.
# The requests are for one city of up to 200,000 posts a day, as docs/operations.md explains.
apiVersion: apps/v1
kind: Deployment
metadata: { name: hubbub-collector }
spec:
  replicas: 2 # one leads; the other forwards pushes to it, and takes over if it fails
  selector: { matchLabels: { app.kubernetes.io/component: collector } }
  template:
    metadata: { labels: { app.kubernetes.io/component: collector } }
    spec:
      containers:
        - name: hubbub
          args: [serve, collector]
          resources: { requests: { cpu: 50m, memory: 256Mi }, limits: { memory: 1Gi } }
          env:
            - { name: HUBBUB_LISTEN__COLLECTOR_HTTP, value: "0.0.0.0:8081" }
            - { name: HUBBUB_LISTEN__COLLECTOR_GRPC, value: "0.0.0.0:50052" }
          ports:
            - { name: http, containerPort: 8081 }
            - { name: grpc, containerPort: 50052 }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: hubbub-binner }
spec:
  selector: { matchLabels: { app.kubernetes.io/component: binner } }
  template:
    metadata: { labels: { app.kubernetes.io/component: binner } }
    spec:
      containers:
        - name: hubbub
          args: [serve, binner]
          resources: { requests: { cpu: 50m, memory: 256Mi }, limits: { memory: 1Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: hubbub-forecaster }
spec:
  selector: { matchLabels: { app.kubernetes.io/component: forecaster } }
  template:
    metadata: { labels: { app.kubernetes.io/component: forecaster } }
    spec:
      containers:
        - name: hubbub
          args: [serve, forecaster]
          resources: { requests: { cpu: 50m, memory: 256Mi }, limits: { memory: 1Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: hubbub-alert }
spec:
  selector: { matchLabels: { app.kubernetes.io/component: alert } }
  template:
    metadata: { labels: { app.kubernetes.io/component: alert } }
    spec:
      containers:
        - name: hubbub
          args: [serve, alert]
          resources: { requests: { cpu: 50m, memory: 256Mi }, limits: { memory: 1Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: hubbub-classifier }
spec:
  selector: { matchLabels: { app.kubernetes.io/component: classifier } }
  template:
    metadata: { labels: { app.kubernetes.io/component: classifier } }
    spec:
      containers:
        - name: hubbub
          args: [serve, classifier]
          resources: { requests: { cpu: 100m, memory: 384Mi }, limits: { memory: 1Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: hubbub-clusterer }
spec:
  selector: { matchLabels: { app.kubernetes.io/component: clusterer } }
  template:
    metadata: { labels: { app.kubernetes.io/component: clusterer } }
    spec:
      containers:
        - name: hubbub
          args: [serve, clusterer]
          resources: { requests: { cpu: 100m, memory: 512Mi }, limits: { memory: 2Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: hubbub-query }
spec:
  selector: { matchLabels: { app.kubernetes.io/component: query } }
  template:
    metadata: { labels: { app.kubernetes.io/component: query } }
    spec:
      containers:
        - name: hubbub
          args: [serve, query]
          resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 1Gi } }
          env:
            - { name: HUBBUB_LISTEN__QUERY_HTTP, value: "0.0.0.0:8080" }
            - { name: HUBBUB_LISTEN__QUERY_GRPC, value: "0.0.0.0:50051" }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: grpc, containerPort: 50051 }
