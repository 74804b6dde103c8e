# Opens gRPC and HTTPS to agents on other hosts, and leaves out the simulated homes:
#   WATTFED_PUBLIC_HOST=wattfed.example.org docker compose -f compose.yaml -f deploy/compose.edge.yaml up
services:
  coordinator:
    environment:
      WATTFED_PUBLIC_HOST: ${WATTFED_PUBLIC_HOST:?set it to the name or address that edge hosts dial}
    ports: ["${WATTFED_GRPC_PORT:-50051}:${WATTFED_GRPC_PORT:-50051}"]
    networks: [outside]
  api:
    ports: ["${WATTFED_HTTPS_PORT:-8443}:${WATTFED_HTTPS_PORT:-8443}"]
  provision:
    environment:
      WATTFED_SIMULATE: "false"
