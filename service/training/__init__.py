"""From a training request to a stored model version."""
