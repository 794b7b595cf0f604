"""The data layer: the caller's arrays and data frames are converted and validated here, once."""
