"""Back-tests: what two versions decide for the same applications."""
