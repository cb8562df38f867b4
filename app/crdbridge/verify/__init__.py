"""`verify`: converters put to the test on generated objects, and on real ones."""
