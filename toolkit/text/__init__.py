"""What text detectors share: label files, data set layouts and scoring."""
