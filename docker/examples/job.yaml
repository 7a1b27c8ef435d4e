# One GPU under Kubernetes. Set the image and the claim, then: kubectl apply -f job.yaml
# A pod that replaces an evicted one goes on from the checkpoints in /data/result.
apiVersion: batch/v1
kind: Job
metadata:
  name: gpucvi-select
spec:
  backoffLimit: 4
  podReplacementPolicy: Failed  # never two pods in one folder
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gpucvi
          image: gpucvi:gpu
          args: [select, /data/data.parquet, --out, /data/result, --backend, cuda, --resume]
          resources:
            limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: 1}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: gpucvi-data}}
        - {name: tmp, emptyDir: {}}
