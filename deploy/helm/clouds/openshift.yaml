# OpenShift, with the GPU Operator. For a site's chart: helm ... -f openshift.yaml
poolproof:
  openshift: true
  agent:
    pluginNamespace: nvidia-gpu-operator
  webhook:
    # A node cannot start without the pods of these. Add any other that runs on your GPU nodes.
    systemNamespaces:
      - kube-system
      - nvidia-gpu-operator
      - openshift-cluster-csi-drivers
      - openshift-cluster-node-tuning-operator
      - openshift-dns
      - openshift-image-registry
      - openshift-machine-config-operator
      - openshift-monitoring
      - openshift-multus
      - openshift-nfd
      - openshift-ovn-kubernetes
