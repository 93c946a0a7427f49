//! Reads and writes Kubernetes.
