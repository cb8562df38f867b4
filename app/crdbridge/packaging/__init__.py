"""`package`: a chart and an image's build context for one APP."""
