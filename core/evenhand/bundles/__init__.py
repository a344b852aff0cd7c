"""A run's outcomes and costs as one small file, with none of its texts."""
