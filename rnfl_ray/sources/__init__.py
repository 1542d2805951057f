"""Where images come from: disks, buckets, archives and manifests."""
