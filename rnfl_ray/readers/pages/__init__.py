"""Screenshots and printed reports: the scans on them, and which eye each shows."""
