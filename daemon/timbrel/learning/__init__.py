"""Machine learning on arrays, independent of sockets, SQL and files."""
