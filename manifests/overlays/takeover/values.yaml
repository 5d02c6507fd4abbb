# The same variant as Helm values.
agent:
  holdKubeDnsIP: true
