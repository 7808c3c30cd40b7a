"""What the demo data is made from."""
