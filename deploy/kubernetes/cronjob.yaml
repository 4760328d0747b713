# It needs the spec, and the places and credentials:
#   kubectl create configmap ranlake-spec --from-file=vendor/
#   kubectl create secret generic ranlake --from-env-file=environment   (RANLAKE_INBOX, RANLAKE_LAKE, AWS_*)
# For upkeep, copy it with another name, a daily schedule and `maintain` in the place of `run`.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: ranlake
spec:
  schedule: "10 * * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 1800
  jobTemplate:
    spec:
      activeDeadlineSeconds: 3000
      backoffLimit: 3
      podFailurePolicy:
        rules:
          - action: Ignore
            onPodConditions:
              - { type: DisruptionTarget, status: "True" }
          # Only 1 and 75 are tried again. After 65, a second run would find nothing new and hide the rejects.
          - action: FailJob
            onExitCodes: { containerName: ranlake, operator: In, values: [2, 65, 78] }
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: ranlake
              image: ranlake:0.1.0
              args: [run, --spec, /spec, --memory, 2GiB, --json, --log-format, json]
              envFrom:
                - secretRef: { name: ranlake }
              resources:
                requests: { cpu: "2", memory: 2560Mi }
                limits: { memory: 2560Mi }
              securityContext:
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
              volumeMounts:
                - { name: spec, mountPath: /spec, readOnly: true }
                # Archives from an object store are fetched to here, one for each core.
                - { name: scratch, mountPath: /tmp }
          volumes:
            - { name: spec, configMap: { name: ranlake-spec } }
            - { name: scratch, emptyDir: {} }
