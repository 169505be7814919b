# GKE Standard, with GKE's own driver and device plugin. For a site's chart: helm ... -f gke.yaml
poolproof:
  # A private cluster's control plane reaches only ports 443 and 10250 of a pod.
  port: 10250
  store:
    storageClass: standard-rwo
  agent:
    nodeSelector:
      nvidia.com/gpu.present: null
    # GKE's label has the GPU's model as its value.
    nodeLabel: cloud.google.com/gke-accelerator
    pluginNamespace: kube-system
  webhook:
    systemNamespaces: [kube-system, gke-managed-system, gmp-system, gpu-operator]
