"""One function for each operation of docs/protocol.md."""
