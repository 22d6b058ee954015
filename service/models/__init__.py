"""Model versions, their artefacts and their activation."""
