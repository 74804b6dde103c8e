"""The gRPC contract's generated stubs, TLS and invitations."""
