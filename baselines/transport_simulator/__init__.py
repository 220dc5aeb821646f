"""A simulator based on transport equations. It shares no code with `tfp_profiles.simulation`."""
