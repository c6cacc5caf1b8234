"""The events of runs: writing them to a log, and reading them in both stream protocols."""
