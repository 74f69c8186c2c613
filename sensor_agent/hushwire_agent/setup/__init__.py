"""Setting up a device, and the files that this installs."""
