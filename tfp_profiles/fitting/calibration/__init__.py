"""Channel gains and position shifts, estimated from the frames of a shot."""
