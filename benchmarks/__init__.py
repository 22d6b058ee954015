"""One script a question. Each takes the path of a loan file in the service's CSV form."""
