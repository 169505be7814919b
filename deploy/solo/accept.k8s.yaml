# The acceptance tests under Kubernetes, with Kubeflow's MPI Operator. Fill in the image (nccl-tests,
# Open MPI, sshd, fio, ethtool), the count of nodes and the claims, and first run:
#   kubectl create configmap poolproof-runbook --from-file=deploy/solo
# Apply it while the pool is empty, and delete it before production: it is privileged.
apiVersion: batch/v1
kind: Job
metadata: { name: poolproof-accept-nodes }
spec:
  completions: 9
  parallelism: 9
  backoffLimit: 0
  template:
    metadata: { labels: { app: poolproof-accept-nodes } }
    spec:
      restartPolicy: Never
      hostNetwork: true
      hostPID: true
      nodeSelector: { poolproof/pool: training }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: { matchLabels: { app: poolproof-accept-nodes } }
      containers:
        - name: node
          image: registry.example.com/nccl-tests
          securityContext: { privileged: true }
          command: [bash, -ec]
          args:
            # The host's mounts are the ones that count, not this container's.
            - |
              findmnt() { command findmnt --task 1 "$@"; }; export -f findmnt
              /runbook/node.sh layout
              /runbook/node.sh counters 10800 & counters=$!
              /runbook/storage.sh soak /data
              wait $counters
          env:
            - { name: OUT, value: /data/results }
            - { name: NODE, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
          volumeMounts:
            - { name: runbook, mountPath: /runbook }
            - { name: data, mountPath: /data }
      volumes:
        - { name: runbook, configMap: { name: poolproof-runbook, defaultMode: 0755 } }
        - { name: data, persistentVolumeClaim: { claimName: tenant-data } }
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: { name: poolproof-accept-fabric }
spec:
  slotsPerWorker: 8
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          dnsPolicy: ClusterFirstWithHostNet
          containers:
            - name: launcher
              image: registry.example.com/nccl-tests
              command: [bash, -ec, "/runbook/fabric.sh sweep; /runbook/fabric.sh soak"]
              env:
                - { name: OUT, value: /data/results }
                - { name: LAUNCH, value: mpirun --allow-run-as-root -x NCCL_ALGO -mca plm_rsh_args -p2222 }
              volumeMounts:
                - { name: runbook, mountPath: /runbook }
                - { name: data, mountPath: /data }
          volumes:
            - { name: runbook, configMap: { name: poolproof-runbook, defaultMode: 0755 } }
            - { name: data, persistentVolumeClaim: { claimName: tenant-data } }
    Worker:
      replicas: 9
      template:
        spec:
          # So that the log names the nodes, and not the pods.
          hostNetwork: true
          dnsPolicy: ClusterFirstWithHostNet
          nodeSelector: { poolproof/pool: training }
          containers:
            - name: worker
              image: registry.example.com/nccl-tests
              command: [/usr/sbin/sshd, -De, -p, "2222"]
              securityContext: { privileged: true }
              resources: { limits: { nvidia.com/gpu: 8 } }
