"""The papers' benchmark jobs: their Java source, their generated input, and each as a `Job`."""
