"""The fusion service: stores what sensors send and estimates what they did not."""
