"""The small objects that the loop calls after every step."""
