"""The `sika` command."""
