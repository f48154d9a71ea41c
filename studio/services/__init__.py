"""What a person can do in a project. The page, the commands and the Python API all call these."""
