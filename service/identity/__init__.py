"""Who is calling: API keys, the identity provider's tokens, and sessions of the console."""
