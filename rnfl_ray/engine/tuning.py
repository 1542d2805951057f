"""Environment variables that make the processes that we start quicker. The user's own win."""

LEAN_PROCESS = {
    # Without these, glibc hands each large array back to the kernel and faults it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "MALLOC_ARENA_MAX": "1",
    "OPENBLAS_NUM_THREADS": "1",
}

LEAN_RAY = LEAN_PROCESS | {
    # Ray's workers give way to every other program by default, and can starve for minutes.
    "RAY_worker_niceness": "0",
    # Only the dashboard would read these, and it is off.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_event_stats": "0",
    # An epoch cannot end more often than this, by default every 2 s.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.4",
}
