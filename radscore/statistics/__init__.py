"""Statistics on scores and outcomes."""
