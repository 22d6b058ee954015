"""From the bytes of a file to columns of values, however people have written them."""
