"""Loading APPs: Python files, rules files and folders of them."""
