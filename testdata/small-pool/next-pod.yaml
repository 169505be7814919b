apiVersion: v1
kind: Pod
metadata:
  name: fine-tune
  namespace: vision
  labels:
    poolproof/class: sensitive
spec:
  containers:
    - name: trainer
      image: registry.example.com/trainer@sha256:06ea17a8981d25b0315ff17bd1ebad3d95c15a3f8b764eaadb93612d9b61a54e
      resources:
        limits:
          nvidia.com/gpu: 1
