apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: hubbub-forecaster }
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: hubbub-forecaster }
  minReplicas: 2
  maxReplicas: 8 # kafka.partitions: a ninth replica would be idle
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: AverageValue, averageValue: 600m } }
  behavior: # each change pauses the forecasters during the rebalance
    scaleUp: { stabilizationWindowSeconds: 120 }
    scaleDown: { stabilizationWindowSeconds: 900 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: hubbub-collector }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: hubbub, app.kubernetes.io/component: collector }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: hubbub-binner }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: hubbub, app.kubernetes.io/component: binner }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: hubbub-forecaster }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: hubbub, app.kubernetes.io/component: forecaster }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: hubbub-alert }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: hubbub, app.kubernetes.io/component: alert }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: hubbub-classifier }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: hubbub, app.kubernetes.io/component: classifier }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: hubbub-clusterer }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: hubbub, app.kubernetes.io/component: clusterer }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: hubbub-query }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: hubbub, app.kubernetes.io/component: query }
