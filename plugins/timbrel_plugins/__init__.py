"""The built-in plugins. They use the public API and entry points, as anyone else's do."""
