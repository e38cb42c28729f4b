# docs/kubernetes.md lists the secrets that this needs, and has an overlay to start from.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - disruption_budget.yaml
  - service.yaml
