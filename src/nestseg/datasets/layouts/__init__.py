"""Finding the files of each case, as publishers and tools lay them out."""
