"""Keypoints of people, hands or animals: SimpleBaseline and MSPN."""
