"""Writing objects again at the storage version, with their managedFields repaired."""
