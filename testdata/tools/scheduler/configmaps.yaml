apiVersion: v1
items:
- apiVersion: v1
  data:
    config.yaml: |
      version: v1
      mig-configs:
        all-disabled: []
    entrypoint.sh: |
      #!/bin/sh
      echo "kind: Pod" | tr : [
    pod.yaml: |
      kind: Pod
  kind: ConfigMap
  metadata: {name: others}
- apiVersion: v1
  data:
    shared: |
      version: v1
      sharing:
        timeSlicing:
          resources:
          - name: nvidia.com/gpu
            replicas: 4
    whole: |
      version: v1
  kind: ConfigMap
  metadata: {name: plugin}
kind: List
