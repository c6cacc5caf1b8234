"""Tables, migrations, queries and checkpoints."""
