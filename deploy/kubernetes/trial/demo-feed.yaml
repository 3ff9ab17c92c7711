apiVersion: apps/v1
kind: Deployment
metadata: { name: demo-feed }
spec:
  selector: { matchLabels: { app.kubernetes.io/name: demo-feed } }
  template:
    metadata: { labels: { app.kubernetes.io/name: demo-feed } }
    spec:
      securityContext: { runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001 }
      containers:
        - name: main
          image: hubbub:0.2.0
          args: [demo-feed, --area, demo, --server, "hubbub-collector:50052"]
          env:
            - name: HUBBUB_TOKEN
              valueFrom: { secretKeyRef: { name: hubbub, key: WRITE_TOKEN } }
          securityContext: { readOnlyRootFilesystem: true }
          resources: { requests: { cpu: 10m, memory: 192Mi }, limits: { cpu: "1", memory: 512Mi } }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
      volumes:
        - { name: tmp, emptyDir: {} }
