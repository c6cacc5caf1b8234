"""Typed settings that follow the config file."""
