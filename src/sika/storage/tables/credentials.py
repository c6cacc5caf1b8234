"""The tables of users' own credentials."""
