"""The server of `timbrel web`: it serves the page, and relays the page's requests to the daemon."""
