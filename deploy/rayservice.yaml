# Serve on KubeRay 1.6 or later. Apply access.yaml first, and replace everything that says REPLACE.
#   kubectl create secret generic rnfl-api --from-literal=key="$(openssl rand -hex 24)"
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: rnfl
spec:
  serveConfigV2: |
    proxy_location: EveryNode
    http_options: {host: 0.0.0.0, port: 8000}
    logging_config: {enable_access_log: false}
    applications:
      - name: rnfl
        route_prefix: /
        import_path: rnfl_ray.engine.serving.application:build
        args: {models: [boundary-net, disc-net], revision: 1}
        deployments:
          - name: Prepare
            ray_actor_options: {num_cpus: 1}
            autoscaling_config: {min_replicas: 2, max_replicas: 32, target_ongoing_requests: 1}
          - name: Predict
            # With a GPU worker group, add num_gpus: 0.5.
            ray_actor_options: {num_cpus: 1}
            autoscaling_config: {min_replicas: 1, max_replicas: 16, target_ongoing_requests: 8}
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "1"}
      template:
        metadata: &labelled
          labels: {app.kubernetes.io/part-of: rnfl-scoring}
        spec:
          serviceAccountName: rnfl-head
          securityContext: &unprivileged
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: head
              image: &image REPLACE/rnfl-ray:0.3.0
              env: &key
                - name: RNFL_API_KEY
                  valueFrom:
                    secretKeyRef: {name: rnfl-api, key: key}
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          metadata: *labelled
          spec:
            serviceAccountName: rnfl
            securityContext: *unprivileged
            containers:
              - name: worker
                image: *image
                env: *key
                resources:
                  limits: {cpu: "6", memory: 16Gi}
---
# Only pods with this label may call the service.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rnfl-clients
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: rnfl-scoring}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {rnfl-client: "true"}
        # The operator checks each proxy's health.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: REPLACE-operators-namespace}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
      ports:
        - port: 8000
