"""Who is calling: API keys, and sessions of the console."""
