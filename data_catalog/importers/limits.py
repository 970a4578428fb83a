"""Limits on containers of many images: archives, Parquet tables and array files."""

MAX_ROWS = 2_000_000
"""Maximum row count of one Parquet table or array file."""
MAX_EXPANSION = 200
"""Maximum ratio of decompressed to compressed size. Images and videos hardly compress at all."""
