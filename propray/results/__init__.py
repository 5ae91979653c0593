"""The output folder of a run or a sweep."""
