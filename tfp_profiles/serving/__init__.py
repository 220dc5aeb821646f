"""The gRPC client and server."""
