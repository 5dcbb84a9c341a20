"""Running queued runs in detached processes: the dispatcher, its scheduler and back ends, and the worker."""
