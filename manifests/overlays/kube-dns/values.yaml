# The same variant as Helm values.
resolver:
  behindKubeDns: true
