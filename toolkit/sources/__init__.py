"""Where weights come from: URLs, and the files that the zoo ships."""
