"""What a new schema refuses, drops or treats differently. `changes.changes` is the way in."""
