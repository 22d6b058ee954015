"""The console and the validation report: HTML on the same operations as the API."""
