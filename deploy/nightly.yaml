# Score each night's arrivals. They are few, so one pod does it on a private Ray of its own.
# Apply access.yaml first, and replace everything that says REPLACE. Alert on a failed Job.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: rnfl-nightly
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2 # A new try resumes, and reads again what storage failed to give.
      activeDeadlineSeconds: 72000
      template:
        metadata:
          labels: {app.kubernetes.io/part-of: rnfl-scoring}
        spec:
          restartPolicy: Never
          serviceAccountName: rnfl
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: score
              image: REPLACE/rnfl-ray:0.3.0
              command: [rnfl, score, "s3://REPLACE/cohort", --max-error-share, "0.05"]
              args: [-o, "s3://REPLACE/results"]
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: shared-memory, mountPath: /dev/shm} # For Ray's object store.
          volumes:
            - name: shared-memory
              emptyDir: {medium: Memory}
