"""The tfp-profiles program: one module per command."""
