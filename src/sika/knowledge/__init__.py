"""The search index: what goes into it, its embeddings, and how results are ranked."""
