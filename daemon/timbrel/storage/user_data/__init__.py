"""The log of everything that the user made, and the state that follows from it."""
