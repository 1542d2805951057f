# Score a cohort on a cluster that exists for this job alone. Needs KubeRay 1.6 or later.
# Apply access.yaml first, and replace everything that says REPLACE. See docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rnfl-rescore
spec:
  entrypoint: rnfl score s3://REPLACE/cohort -o s3://REPLACE/results --address auto
  backoffLimit: 2 # A new try resumes, even if the head was lost.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  submitterPodTemplate:
    metadata: &labelled
      labels: {app.kubernetes.io/part-of: rnfl-scoring}
    spec:
      restartPolicy: Never
      securityContext: &unprivileged
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: &image REPLACE/rnfl-ray:0.3.0
          resources:
            limits: {cpu: "1", memory: 1Gi}
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2} # Only this one tells a job that nodes are on their way.
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}
      template:
        metadata: *labelled
        spec:
          serviceAccountName: rnfl-head
          securityContext: *unprivileged
          containers:
            - name: head
              image: *image
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 20
        rayStartParams: {}
        template:
          metadata: *labelled
          spec:
            serviceAccountName: rnfl
            securityContext: *unprivileged
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "14", memory: 48Gi}
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          metadata: *labelled
          spec:
            serviceAccountName: rnfl
            securityContext: *unprivileged
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
