# Add these values while NodeLocal DNSCache's pods are being replaced. Each new pod starts beside the old one and has the
# kernel send queries to cluster DNS, so that none is lost when the old one stops and takes its link with it.
agent:
  mode: Preferred
  updateStrategy:
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
