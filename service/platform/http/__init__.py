"""What all routes share: authentication, body limits, offloading and error replies."""
