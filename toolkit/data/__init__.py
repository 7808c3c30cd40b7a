"""From files to batches: the loader, pictures, augmentation and demo data."""
