image:
  # Where you pushed the image that deploy/Containerfile builds.
  repository: ""
  # Left empty: the chart's appVersion.
  tag: ""
  pullSecrets: []

replicas: 2

site:
  # The site's files in base64, by their paths, up to 1 MiB in all. ../site-values.sh writes this.
  files: {}
  # Or any volume that holds the site's folder, such as `persistentVolumeClaim: {claimName: site}`.
  volume: {}

# A Secret whose `gate.key` signs each node's occupancy. Left empty, something else must.
signerSecret: poolproof-signer

# Each replica keeps the evidence that it is sent in a volume of its own.
store:
  size: 20Gi
  storageClass: ""

tls:
  # Have cert-manager issue and renew the certificate. Otherwise the chart makes one.
  certManager: false
  # Or bring a kubernetes.io/tls Secret, with its authority in PEM.
  secret: ""
  caBundle: ""
  # More names and addresses for the certificate, for senders outside the cluster.
  dnsNames: []
  ipAddresses: []

webhook:
  # What happens to tenants' pods while no replica answers. Only `Fail` enforces.
  failurePolicy: Fail
  timeoutSeconds: 5
  # Pods of these namespaces, and of the gate's own, start while no replica answers.
  systemNamespaces: [kube-system, gpu-operator]
  # Nodes that anyone's pods may reach while no replica answers, as a regular expression for the
  # whole name. Name only nodes without GPUs.
  nodesWithoutGpus: ""
  # For a gate that runs outside the cluster, such as https://gate.example.com:8470.
  url: ""

# The peers of a NetworkPolicy that keeps all others from the gate: the API server's addresses, and
# whatever sends evidence or asks for verdicts. Left empty, there is no policy.
allowFrom: []

priorityClassName: system-cluster-critical
resources:
  requests: {cpu: 250m, memory: 512Mi}
nodeSelector: {}
tolerations: []
