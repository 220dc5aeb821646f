"""From frames to a result, through a model's signatures."""
