"""Runs a Stan program: on CmdStan, which is found or installed and cached, or on stanli."""
