"""One script a question, on loan files in the service's CSV form."""
