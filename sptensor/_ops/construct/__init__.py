"""Storage from what users give, and the exchange with other libraries' arrays."""
