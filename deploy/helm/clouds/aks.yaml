# AKS, with AKS's own driver. For a site's chart: helm ... -f aks.yaml
poolproof:
  store:
    storageClass: managed-csi
  agent:
    nodeSelector:
      nvidia.com/gpu.present: null
      kubernetes.azure.com/accelerator: nvidia
    # Leave this out with the GPU Operator.
    pluginNamespace: kube-system
