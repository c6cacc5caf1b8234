"""Chat models, built from config."""
