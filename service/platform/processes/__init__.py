"""What every process needs: its log, and children for work that must not harm it."""
