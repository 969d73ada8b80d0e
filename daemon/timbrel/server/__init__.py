"""The socket, the dispatcher, and the operations of docs/protocol.md."""
