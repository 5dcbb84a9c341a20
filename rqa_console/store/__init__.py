"""`results.db`, an index of the run folders that users can query with SQL, and how journals get into it."""
