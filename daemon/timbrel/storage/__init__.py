"""All SQL. Most modules are functions that take a connection from `database.connections`."""
