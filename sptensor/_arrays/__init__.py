"""The array classes. Each family of methods is a class of its own, which `sparray` inherits."""
