# The text parser and writer.
