"""Views: does a release read and write the stored objects as the running webhook does?

A view is a stored object as a client reads it at one served version.
"""
