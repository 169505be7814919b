# EKS, with the GPU Operator or its feature discovery. For a site's chart: helm ... -f eks.yaml
poolproof:
  # The node security groups of common setups let the control plane reach this port.
  port: 10250
  store:
    # EKS has this class, but from 1.30 on it is not the default. It needs the EBS CSI add-on.
    storageClass: gp2
