"""A value means the same in a file, in JSON and in the console's form."""
