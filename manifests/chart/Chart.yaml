apiVersion: v2
name: neardns
description: A node-local DNS cache for Kubernetes that stays fresh and fails open
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
