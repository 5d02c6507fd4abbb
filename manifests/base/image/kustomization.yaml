# Name your image here. The base, every overlay and the uninstall job take it from this file.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
  - name: neardns
    newName: localhost/neardns
    newTag: 0.2.0
