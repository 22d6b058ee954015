"""The audit log: appending to it, sealing decisions into it, listing it and verifying it."""
