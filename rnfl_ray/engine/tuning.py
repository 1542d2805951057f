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

LEAN_SERVE = LEAN_RAY | {
    # Our replicas never block their event loop, so Serve need not hand calls between threads.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    # An upload then travels within its call, and not by way of Ray's object store.
    "RAY_SERVE_USE_GRPC_BY_DEFAULT": "1",
    "RAY_max_direct_call_object_size": str(4 * 2**20),
    # Uploads and weights can be far larger than gRPC's usual limit of 4 MB.
    "RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH": str(2**31 - 1),
    "RAY_SERVE_LOG_TO_STDERR": "0",
    "RAY_SERVE_FREEZE_GC_ON_STARTUP": "1",
    # Only the dashboard would read these.
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "10000",
}
