"""Plain types and functions that every folder uses: applications, costs, policy and errors."""
