"""Plain types that every folder uses: applications, costs, notices and expressions."""
