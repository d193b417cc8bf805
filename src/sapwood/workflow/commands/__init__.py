"""The work of each command, as a function in a module of the command's name.

A command takes its flags and help from the function's signature and docstring, so a new keyword here is also
a new flag. Heavy modules are imported inside the functions, which keeps `--help` quick.
"""
