# Opens the metrics to the cluster, as plain HTTP on port 9471. A relay does it, because the daemon
# would need --insecure, and would then also start without TLS or tokens.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: relay.yaml
