"""The methods of `sparray`, a file for each family. The class binds them by name."""
