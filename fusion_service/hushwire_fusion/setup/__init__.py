"""Setting up the service and its broker, and the files that this installs."""
