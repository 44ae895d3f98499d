"""Binary formats, which hold named arrays."""
