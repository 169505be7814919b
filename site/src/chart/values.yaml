# charts/poolproof/values.yaml describes every value.
poolproof:
  image:
    repository: {repository}
    tag: {tag}
  site:
    fromParent: true
  agent:
    # A shared pool needs tpm or gpu for sensitive work.
    attest: [{attest}]
