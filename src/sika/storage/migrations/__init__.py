"""Schema migrations, applied at every start."""
