"""R's values and algorithms without R: vectors, collation, printing, random numbers and saved files."""
