"""The thread-scoped protocol, as a view of the runs' event logs."""
