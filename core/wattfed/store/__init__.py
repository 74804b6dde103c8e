"""Tables, migrations and queries. SQL is the only source of truth; the agent never imports this."""
