apiVersion: apps/v1
kind: Deployment
metadata: { name: any }
spec:
  template:
    spec:
      serviceAccountName: hubbub
      enableServiceLinks: false # otherwise variables such as HUBBUB_QUERY_PORT are parsed as settings
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: hubbub
          image: hubbub:0.2.0
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            limits: { cpu: "1" }
          envFrom:
            - configMapRef: { name: hubbub-variables }
            - secretRef: { name: hubbub-settings, optional: true } # such as a source's key
          env:
            - name: PGPASSWORD
              valueFrom: { secretKeyRef: { name: hubbub, key: POSTGRES_PASSWORD } }
            - name: POLARS_MAX_THREADS
              valueFrom: { resourceFieldRef: { resource: limits.cpu } }
            - name: NUMBA_NUM_THREADS
              valueFrom: { resourceFieldRef: { resource: limits.cpu } }
            - name: OMP_NUM_THREADS
              valueFrom: { resourceFieldRef: { resource: limits.cpu } }
            - name: OPENBLAS_NUM_THREADS
              valueFrom: { resourceFieldRef: { resource: limits.cpu } }
          volumeMounts:
            - { name: files, mountPath: /etc/hubbub, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: files, configMap: { name: hubbub-files } }
        - { name: tmp, emptyDir: { sizeLimit: 2Gi } }
