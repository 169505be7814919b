# This folder is a Helm chart: poolproof, with this site. `poolproof chart` updates charts/poolproof.
apiVersion: v2
name: poolproof-site
version: 1.0.0
dependencies:
  - {name: poolproof, version: "*"}
