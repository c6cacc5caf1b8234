"""Many processes as one server: jobs and locks in PostgreSQL, events in Redis."""
