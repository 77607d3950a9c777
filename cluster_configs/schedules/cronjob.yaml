# The nightly recommender on Kubernetes, with its data in S3. Leave out --cluster, and the three objects after the
# CronJob, to run it in this one pod.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: hdscale-nightly
spec:
  schedule: "30 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 4
      ttlSecondsAfterFinished: 3600
      podFailurePolicy:
        rules:
          - action: FailJob  # bad input and a failed gate would only happen again
            onExitCodes: {operator: In, values: [2, 3]}
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 120
          serviceAccountName: hdscale
          containers:
            - name: hdscale
              image: registry.example/hdscale:0.1.0
              command: [hdscale, run, /opt/pipelines/nightly.yaml]
              args:
                - --cluster=/opt/kubernetes.yaml
                - --set=folder=s3://bucket/recommender
                - --set=ratings=s3://bucket/incoming/ratings-${date-1}.csv
              env:
                - name: HDSCALE_POD_UID  # makes this pod the Dask cluster's owner
                  valueFrom: {fieldRef: {fieldPath: metadata.uid}}
              envFrom:
                - secretRef: {name: storage-credentials}
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {memory: 4Gi}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hdscale
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hdscale
rules:
  - {apiGroups: [kubernetes.dask.org], resources: [daskclusters], verbs: [create, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hdscale
subjects:
  - {kind: ServiceAccount, name: hdscale}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hdscale}
