"""Queueing runs, executing them in detached processes, and taking their journals into the database."""
