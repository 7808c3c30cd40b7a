"""PSENet: text detection by progressive scale expansion."""
