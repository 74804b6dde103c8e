# The coordinator and the API. PostgreSQL and Redis are yours to provide: see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: wattfed
resources: [coordinator.yaml, api.yaml]
images:
  - name: wattfed
    newName: registry.example.org/wattfed
    newTag: 0.1.0
configMapGenerator:
  - name: wattfed
    literals:
      - WATTFED_PUBLIC_HOST=coordinator.example.org
      - WATTFED_API_HOST=api.example.org
      - WATTFED_GRPC_HOST=0.0.0.0
      - WATTFED_HTTPS_HOST=0.0.0.0
      - WATTFED_LOG_FORMAT=json
