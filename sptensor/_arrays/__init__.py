"""The array classes. `sparray` inherits each family of methods from a mixin class."""
