"""The grammar of free-text queries. `parser.parse_query` is the entry point."""
