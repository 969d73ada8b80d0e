"""From a request to a query plan, and from a plan to ranked tracks."""
