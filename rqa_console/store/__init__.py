"""`results.db`, an index of the run folders that users can query with SQL, and its readers and writers."""
