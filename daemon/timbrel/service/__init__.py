"""The running daemon: tasks on one asyncio loop, which also owns the writing connection."""
