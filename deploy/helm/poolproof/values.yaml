image:
  # Where you pushed the image that deploy/Containerfile builds.
  repository: ""
  # Left empty: the chart's appVersion.
  tag: ""
  pullSecrets: []

# Left empty: 2 with a `database`, and otherwise 1. Replicas without one each keep their own
# evidence, and the agents send to all of them.
replicas: null

site:
  # Whether the site is the folder of the parent chart, as `poolproof chart` makes it.
  fromParent: false
  # Or the site's files in base64, by their paths. ../site-values.sh writes this.
  files: {}
  # Or any volume that holds the site's folder, such as `persistentVolumeClaim: {claimName: site}`.
  volume: {}

# A Secret with the gate's `gate.key`, and for agents `nodes-ca.key` and `nodes-ca.pem`. Left empty,
# something else must sign each node's occupancy.
signerSecret: poolproof-signer
# The text of those two keys, for --set-file. `helm install` then makes that Secret, and no upgrade
# changes it. Never put them in Git.
keys:
  gate: ""
  nodesCa: ""

# A Secret with `token.key`, which signs the tokens of the site's [tokens].
tokenSecret: ""
# Pull secrets (kubernetes.io/dockerconfigjson) for the site's [[registries]].
registrySecrets: []
# Add the AdmissionCheck `poolproof` for Kueue's ClusterQueues. It needs Kueue's API v1beta2.
kueue: false
# Add a ServiceMonitor for the Prometheus Operator, and a ConfigMap with a dashboard for Grafana's sidecar.
monitoring:
  enabled: false
  # By which your Prometheus selects ServiceMonitors.
  labels: {}
# Let the pods use OpenShift's security context constraints.
openshift: false
# The port of the gate's pods. Its Service has 8470.
port: 8470

# A Secret whose keys become the gate's environment: any of POOLPROOF_DATABASE, POOLPROOF_PROMETHEUS,
# POOLPROOF_ALERTMANAGER, POOLPROOF_WEBHOOK and POOLPROOF_ADVISORIES_URL.
servicesSecret: ""
# Whether that names a database, which the replicas then share in place of their volumes.
database: false
# A key of signerSecret with the TPM makers' authorities in PEM, to enrol only TPMs that they certified.
# With `keys`, it is that file in the site's keys/.
tpmRoots: ""
# Let the gate evict pods. It does so only for what `[incidents] evict` lists.
mayEvict: false

agent:
  enabled: true
  # Where the GPU Operator's labels are lacking, set that one to null and select the GPU nodes by your own.
  nodeSelector: {nvidia.com/gpu.present: "true"}
  # A label that GPU nodes must also have, with any value.
  nodeLabel: ""
  tolerations: [{operator: Exists}]
  period: 30s
  # How a GPU is cleared between tenants: of reset, scrubber and driver-scrub, the first that works and
  # that the pool accepts. A dedicated pool needs reset or scrubber.
  clear: [driver-scrub, scrubber]
  # Any of tpm, ima, gpu and vm. A shared pool needs one for sensitive work.
  attest: []
  # That of the device plugin's ConfigMaps, which the agent may then read.
  pluginNamespace: gpu-operator
  # The agent's own folder on each host. A node that needs a one-time token reads `invitation` there.
  state: /var/lib/poolproof-agent
  # More of `poolproof agent --help`, such as --scrubber=/opt/scrub.
  extraArgs: []
  priorityClassName: system-node-critical
  resources:
    requests: {cpu: 10m, memory: 64Mi}

# Without a database, each replica keeps the evidence that it is sent in a volume of its own.
store:
  # It must hold all that is sent within `retention`. docs/performance.md has the size for a node.
  size: 100Gi
  # Left empty: the cluster's default. The volume must be writable by the user 65532.
  storageClass: ""

tls:
  # Have cert-manager issue and renew the certificate. Otherwise the gate does.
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
  # What the API server adds to the webhooks' paths, in lower-case letters and digits. With `url`, it
  # is that gate's --webhook-secret. Otherwise the gate makes one.
  secret: ""

# The peers of a NetworkPolicy that keeps all others from the gate: the API server's addresses, or on
# GKE and AKS the konnectivity agents' pods, and whatever sends evidence or asks for verdicts. Left empty, there is no policy.
allowFrom: []

# The gate stays off the nodes that it judges, since root on one could read its keys. Set this only
# in a cluster that has no other nodes.
allowOnGpuNodes: false

priorityClassName: system-cluster-critical
resources:
  requests: {cpu: 250m, memory: 512Mi}
nodeSelector: {}
tolerations: []
