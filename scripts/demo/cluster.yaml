# The cluster that `npm start` serves, as `kubectl get namespaces,services,endpointslices -A -o yaml` would give it.
apiVersion: v1
kind: Service
metadata: { name: kubernetes, namespace: default }
spec:
  clusterIP: 10.96.0.1
  ports: [{ name: https, port: 443 }]
---
apiVersion: v1
kind: Service
metadata: { name: hello, namespace: demo }
spec:
  clusterIP: 10.102.84.146
  ports: [{ name: http, port: 80 }]
---
apiVersion: v1
kind: Service
metadata: { name: hello-headless, namespace: demo }
spec:
  clusterIP: None
  ports: [{ name: http, port: 80 }]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: hello-headless-1
  namespace: demo
  labels: { kubernetes.io/service-name: hello-headless }
addressType: IPv4
ports: [{ name: http, port: 8080 }]
endpoints:
  - addresses: [172.20.211.50]
  - addresses: [172.20.172.24]
  - addresses: [172.20.172.22]
---
# A StatefulSet reaches DNS as a headless Service whose endpoints have hostnames.
apiVersion: v1
kind: Service
metadata: { name: web, namespace: demo }
spec:
  clusterIP: None
  ports: [{ name: http, port: 80 }]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-1
  namespace: demo
  labels: { kubernetes.io/service-name: web }
addressType: IPv4
ports: [{ name: http, port: 80 }]
endpoints:
  - { addresses: [172.20.211.60], hostname: web-0 }
  - { addresses: [172.20.172.61], hostname: web-1 }
---
apiVersion: v1
kind: Service
metadata: { name: registry, namespace: demo }
spec:
  type: ExternalName
  externalName: ghcr.io
