"""Reading, writing and transforming images and videos."""
