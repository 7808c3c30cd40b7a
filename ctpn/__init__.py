"""CTPN: text lines, from narrow vertical strips."""
