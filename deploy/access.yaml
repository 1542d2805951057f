# Who the scoring pods are, and who may reach them.
# Give both accounts access to the buckets, by your cloud's workload identity.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rnfl
---
# KubeRay lets this one start and end pods, for the autoscaler.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rnfl-head
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rnfl-scoring
spec:
  podSelector: &scoring
    matchLabels: {app.kubernetes.io/part-of: rnfl-scoring}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *scoring
    # The operator asks the job API how the job is doing.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: REPLACE-operators-namespace}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
      ports:
        - port: 8265
