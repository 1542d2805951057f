"""From a file's bytes to a scan, a photo or a page."""
