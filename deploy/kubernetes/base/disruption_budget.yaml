apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lutd
spec:
  maxUnavailable: 1
  # A replica whose GPU has died must not hold up the draining of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: lutd
