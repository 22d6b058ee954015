"""What all routes share: authentication, request guards, error replies and OpenAPI helpers."""
