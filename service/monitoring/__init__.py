"""How loans ended, and how live decisions compare with what was expected."""
