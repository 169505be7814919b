apiVersion: v1
items:
- kind: ResourceSlice
  spec:
    driver: gpu.nvidia.com
    nodeName: n1
    pool: {name: n1, generation: 2}
    devices:
    - {name: gpu-0, attributes: {uuid: {string: GPU-1111}, index: {int: 0}}}
- kind: ResourceSlice
  spec:
    driver: gpu.nvidia.com
    nodeName: n1
    pool: {name: n1, generation: 1}
    devices:
    - {name: gpu-0, attributes: {uuid: {string: GPU-0000}}}
- kind: ResourceSlice
  spec:
    driver: gpu.nvidia.com
    nodeName: n2
    pool: {name: n2, generation: 1}
    devices:
    - {name: gpu-0, basic: {attributes: {uuid: {string: GPU-2222}}}}
- kind: ResourceClaim
  spec: {}
  status:
    allocation:
      devices:
        results:
        - {driver: gpu.nvidia.com, pool: n1, device: gpu-0}
        - {driver: dra.net, pool: n1, device: nic-0}
    reservedFor: [{uid: a}, {uid: b}]
- kind: ResourceClaim
  spec: {}
  status:
    allocation:
      devices:
        results:
        - {driver: gpu.nvidia.com, pool: n2, device: gpu-0, adminAccess: true}
    reservedFor: [{uid: c}]
- kind: Pod
  metadata: {name: watcher, namespace: ops, uid: c}
  spec: {nodeName: n2, containers: [{name: main, image: watcher}]}
kind: List
