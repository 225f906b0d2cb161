"""The SQL store: schema, migrations, history and audit queries."""
